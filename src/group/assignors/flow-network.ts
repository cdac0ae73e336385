export const SOURCE = 0
export const SINK = 1

export const UNLIMITED = 0x7fffffff
const FIELDS_PER_EDGE = 4

export interface Flow {
  from: number
  to: number
  amount: number
}

/** Collects a network's nodes and edges, which are numbered as they are added. */
export class NetworkPlan {
  nodeCount = 2
  edgeCount = 0
  /** From, to, capacity and cost of each edge. */
  fields = new Int32Array(64 * FIELDS_PER_EDGE)

  addNode(): number {
    return this.nodeCount++
  }

  addEdge(from: number, to: number, capacity = UNLIMITED, cost = 0): number {
    const at = this.edgeCount * FIELDS_PER_EDGE
    if (at === this.fields.length) {
      const larger = new Int32Array(at * 4)
      larger.set(this.fields)
      this.fields = larger
    }
    const { fields } = this
    fields[at] = from
    fields[at + 1] = to
    fields[at + 2] = capacity
    fields[at + 3] = cost
    return this.edgeCount++
  }
}

/**
 * A minimum-cost maximum flow from `SOURCE` to `SINK`: Bellman-Ford finds the cheapest routes, and Dinic's blocking
 * flows fill them. Each edge is a pair of arcs, one of which undoes the other. A node's arcs lie side by side.
 */
export class FlowNetwork {
  /** How much has reached the sink. */
  total = 0
  readonly #firstArc: Int32Array
  readonly #arcOfEdge: Int32Array
  readonly #head: Int32Array
  readonly #twin: Int32Array
  readonly #room: Int32Array
  readonly #cost: Int32Array
  readonly #distance: Float64Array
  /** Hops from the source over cheapest routes, or -1. */
  readonly #depth: Int32Array
  /** From each node's first arc to its `#openEnd`: the arcs that lead one hop deeper and may still reach the sink. */
  readonly #open: Int32Array
  readonly #openEnd: Int32Array
  readonly #queue: Int32Array

  constructor({ nodeCount, edgeCount, fields }: NetworkPlan) {
    const firstArc = (this.#firstArc = new Int32Array(nodeCount + 1))
    const arcOfEdge = (this.#arcOfEdge = new Int32Array(edgeCount))
    const head = (this.#head = new Int32Array(2 * edgeCount))
    const twin = (this.#twin = new Int32Array(2 * edgeCount))
    const room = (this.#room = new Int32Array(2 * edgeCount))
    const cost = (this.#cost = new Int32Array(2 * edgeCount))
    this.#open = new Int32Array(2 * edgeCount)
    this.#distance = new Float64Array(nodeCount)
    this.#depth = new Int32Array(nodeCount)
    this.#openEnd = new Int32Array(nodeCount)
    this.#queue = new Int32Array(nodeCount)

    for (let at = 0; at < edgeCount * FIELDS_PER_EDGE; at += FIELDS_PER_EDGE) {
      firstArc[fields[at]! + 1]!++
      firstArc[fields[at + 1]! + 1]!++
    }
    for (let node = 0; node < nodeCount; node++) firstArc[node + 1]! += firstArc[node]!
    const nextArc = firstArc.slice()
    for (let edge = 0; edge < edgeCount; edge++) {
      const at = edge * FIELDS_PER_EDGE
      const from = fields[at]!
      const to = fields[at + 1]!
      const forward = nextArc[from]!++
      const backward = nextArc[to]!++
      arcOfEdge[edge] = forward
      head[forward] = to
      head[backward] = from
      twin[forward] = backward
      twin[backward] = forward
      room[forward] = fields[at + 2]!
      cost[forward] = fields[at + 3]!
      cost[backward] = -fields[at + 3]!
    }
  }

  /** The edges that carry some flow, in the order they were added. */
  flows(): Flow[] {
    const flows: Flow[] = []
    for (const arc of this.#arcOfEdge) {
      const twin = this.#twin[arc]!
      const amount = this.#room[twin]!
      if (amount > 0) flows.push({ from: this.#head[twin]!, to: this.#head[arc]!, amount })
    }
    return flows
  }

  /** Adds a unit of capacity to an edge into the sink. What already reaches the sink is never taken back. */
  widen(edge: number): void {
    this.#room[this.#arcOfEdge[edge]!]!++
  }

  /** Raises the flow to `target` as cheaply as possible. False if the network cannot carry that much. */
  fill(target: number): boolean {
    while (this.total < target) {
      if (!this.#findDistances()) return false
      while (this.total < target && this.#openCheapestArcs()) this.#saturate()
    }
    return true
  }

  /** After a `fill` that fell short: whether the node is on the source's side of the bottleneck. */
  isBeforeBottleneck(node: number): boolean {
    return this.#distance[node]! < Infinity
  }

  #findDistances(): boolean {
    const [firstArc, head, room, cost, queue] = [this.#firstArc, this.#head, this.#room, this.#cost, this.#queue]
    const distance = this.#distance.fill(Infinity)
    const queued = new Uint8Array(queue.length)
    queued[SINK] = 1 // Never taken out, so that no route passes through the sink.
    distance[SOURCE] = 0
    queue[0] = SOURCE
    for (let read = 0, written = 1; read < written; read++) {
      const node = queue[read % queue.length]!
      const here = distance[node]!
      queued[node] = 0
      for (let arc = firstArc[node]!, end = firstArc[node + 1]!; arc < end; arc++) {
        if (room[arc] === 0) continue
        const next = head[arc]!
        if (here + cost[arc]! >= distance[next]!) continue
        distance[next] = here + cost[arc]!
        if (queued[next] === 1) continue
        queued[next] = 1
        queue[written++ % queue.length] = next
      }
    }
    return distance[SINK]! < Infinity
  }

  #openCheapestArcs(): boolean {
    const [firstArc, head, room, cost, queue] = [this.#firstArc, this.#head, this.#room, this.#cost, this.#queue]
    const [distance, open] = [this.#distance, this.#open]
    const depth = this.#depth.fill(-1)
    const openEnd = this.#openEnd.fill(0)
    depth[SOURCE] = 0
    queue[0] = SOURCE
    for (let read = 0, written = 1; read < written; read++) {
      const node = queue[read]!
      if (depth[node] === depth[SINK]) break
      const here = distance[node]!
      const deeper = depth[node]! + 1
      let opened = firstArc[node]!
      for (let arc = opened, end = firstArc[node + 1]!; arc < end; arc++) {
        if (room[arc] === 0) continue
        const next = head[arc]!
        if (here + cost[arc]! !== distance[next]) continue
        if (depth[next] === -1) {
          depth[next] = deeper
          queue[written++] = next
        }
        if (depth[next] === deeper) open[opened++] = arc
      }
      openEnd[node] = opened
    }
    return depth[SINK] !== -1
  }

  /** Sends one unit at a time, and each node uses its open arcs in turn, so that equally cheap routes share the flow. */
  #saturate(): void {
    const [firstArc, head, room, twin] = [this.#firstArc, this.#head, this.#room, this.#twin]
    const [open, openEnd, path] = [this.#open, this.#openEnd, this.#queue]
    const turn = firstArc.slice()
    const isDeadEnd = (node: number): boolean => node !== SINK && openEnd[node]! <= firstArc[node]!
    let hops = 0
    while (!isDeadEnd(SOURCE)) {
      const node = hops === 0 ? SOURCE : head[path[hops - 1]!]!
      if (node === SINK) {
        this.total++
        while (hops > 0) {
          const arc = path[--hops]!
          room[arc]!--
          room[twin[arc]!]!++
        }
      } else if (isDeadEnd(node)) {
        hops--
      } else {
        if (turn[node]! >= openEnd[node]!) turn[node] = firstArc[node]!
        const arc = open[turn[node]!]!
        if (room[arc] === 0 || isDeadEnd(head[arc]!)) {
          open[turn[node]!] = open[--openEnd[node]!]!
        } else {
          path[hops++] = arc
          turn[node]!++
        }
      }
    }
  }
}
