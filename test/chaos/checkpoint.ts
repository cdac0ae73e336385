// Reads the done list of a checkpoint, as docs/checkpoints.md defines it, with none of the product's code.

/** The offsets that a commit's metadata lists as done. */
export function doneListOf(metadata: string, offset: number): number[] {
  const list = new RegExp(`^odradek/1 offset=${offset} .*?\\bdone=[^,]*,(\\S+)`).exec(metadata)?.[1]
  return (list?.split(',') ?? []).flatMap((part) => {
    const [, kind, rest = ''] = /^\d+([rb])(.+)$/.exec(part) ?? []
    if (kind === undefined) throw new Error(`Unreadable done list: ${metadata}`)
    return kind === 'r' ? fromRuns(offset, rest.split('.').map(Number)) : fromBitmap(offset, rest)
  })
}

/** They alternate: so many that are not done, and so many that are. */
function fromRuns(offset: number, lengths: number[]): number[] {
  return lengths.flatMap((length, index) => {
    const first = offset
    offset += length
    return index % 2 === 0 ? [] : Array.from({ length }, (_, step) => first + step)
  })
}

function fromBitmap(offset: number, text: string): number[] {
  const [first, bits = ''] = text.split('.')
  return [...Buffer.from(bits, 'base64url')].flatMap((byte, index) => {
    return [0, 1, 2, 3, 4, 5, 6, 7]
      .filter((bit) => byte & (1 << bit))
      .map((bit) => offset + Number(first) + index * 8 + bit)
  })
}
