import { partitionKey, type TopicPartition } from '../../partitions.ts'

/** What a member says it was last given, and in which generation. */
export interface Claim {
  owned: readonly TopicPartition[]
  generation: number
}

/** The winner of a partition that two members claim from the same generation. */
export const DISPUTED = -1

/** For each claimed partition's key, the index of the claim from the latest generation, or `DISPUTED`. */
export function settleClaims(claims: readonly Claim[]): Map<string, number> {
  const winners = new Map<string, number>()
  const disputedIn = new Map<string, number>()
  claims.forEach(({ owned, generation }, claimant) => {
    for (const partition of owned) {
      const key = partitionKey(partition)
      const rival = winners.get(key)
      if (rival === claimant) continue
      const latest = rival === undefined ? -Infinity : (claims[rival]?.generation ?? disputedIn.get(key)!)
      if (generation > latest) winners.set(key, claimant)
      else if (generation === latest) {
        winners.set(key, DISPUTED)
        disputedIn.set(key, generation)
      }
    }
  })
  return winners
}
