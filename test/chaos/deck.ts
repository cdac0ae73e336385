import { setTimeout as sleep } from 'node:timers/promises'
import type { Event } from './history.ts'
import type { Random } from './random.ts'

/** Deals faults like cards, so that even a short run meets most kinds. Each heals before the next. */
export class Deck {
  /** How often each was injected. */
  readonly counts: Record<string, number> = {}
  readonly notes: Event[] = []

  async dealWhile(goOn: () => boolean, faults: Record<string, () => unknown>, random: Random): Promise<void> {
    for (let deck: string[] = []; goOn(); ) {
      if (deck.length === 0) deck = Object.keys(faults)
      const [name = ''] = deck.splice(random.int(0, deck.length - 1), 1)
      this.counts[name] = (this.counts[name] ?? 0) + 1
      this.note(name)
      await faults[name]?.()
      await sleep(random.int(500, 2500))
    }
  }

  note(text: string): void {
    this.notes.push({ at: Date.now(), member: 'chaos', type: 'note', text })
  }
}
