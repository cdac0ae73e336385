import type { Delivery } from './team.ts'

export const PARTITIONS = 6
/** Two of these keys hash to each partition. */
export const CUSTOMERS = ['ada', 'bo', 'cal', 'cy', 'flo', 'gus', 'hal', 'ida', 'ned', 'oz', 'tom', 'uma']

/** The `round`th order of every customer. */
export function ordersOf(round: number): { key: string; value: string }[] {
  return CUSTOMERS.map((key) => ({ key, value: String(round) }))
}

/** For each customer, the order numbers as they arrived. */
export function historiesOf(deliveries: readonly Delivery[]): number[][] {
  return CUSTOMERS.map((name) => deliveries.filter(({ key }) => key === name).map(({ value }) => Number(value)))
}

/** What `historiesOf` gives when rounds `first` to `last` arrived once each, in order. */
export function perfectHistories(first: number, last: number): number[][] {
  return CUSTOMERS.map(() => Array.from({ length: last - first + 1 }, (_, index) => first + index))
}
