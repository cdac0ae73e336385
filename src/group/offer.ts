import { type Assignor, builtInAssignors } from './assignors/index.ts'

const cooperativeSticky = builtInAssignors['cooperative-sticky']

// Members vote for the first name that everyone supports. This order follows the defaults of Java and librdkafka.
const everyBuiltIn = [
  builtInAssignors.range,
  builtInAssignors.roundrobin,
  builtInAssignors.RoundRobinAssigner,
  builtInAssignors.sticky,
  cooperativeSticky,
]

/** The assignors that a classic member offers: the configured ones, or else whichever leaves the group as it is. */
export class Offer {
  assignors: readonly Assignor[]
  readonly adopts: boolean

  constructor(configured: readonly Assignor[] | undefined) {
    this.adopts = configured === undefined
    this.assignors = configured ?? [cooperativeSticky]
  }

  /** Whether partitions may be kept through the join. An eager leader would hand them out without waiting. */
  get cooperative(): boolean {
    return this.assignors.every((assignor) => assignor.cooperative)
  }

  adopt(name: string): void {
    if (!this.adopts) return
    const known = everyBuiltIn.find((assignor) => assignor.name === name)
    this.assignors = known ? [...new Set([known, cooperativeSticky])] : everyBuiltIn
  }

  /** Offers everything, for a group whose assignor cannot be told. False if there is nothing more to offer. */
  widen(): boolean {
    if (!this.adopts || this.assignors === everyBuiltIn) return false
    this.assignors = everyBuiltIn
    return true
  }
}
