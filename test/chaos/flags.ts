import { parseArgs } from 'node:util'

/** Each flag takes a whole number from the one given, one of the words listed, or a range such as 0-9. */
type Spec = Record<string, number | readonly string[] | 'range'>
type Values<S extends Spec> = {
  [Name in keyof S]?: S[Name] extends readonly (infer Word)[] ? Word : S[Name] extends 'range' ? number[] : number
}

/** Ends the process with a message if the command line is wrong. */
export function readFlags<const S extends Spec>(spec: S): Values<S> {
  try {
    const options = Object.fromEntries(Object.keys(spec).map((name) => [name, { type: 'string' as const }]))
    const entries = Object.entries(parseArgs({ options }).values).map(([name, text = '']) => {
      const allowed = spec[name]!
      if (allowed === 'range') {
        const [first = 0, last = -1] = /^(\d{1,9})-(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? []
        if (last >= first && last - first < 100)
          return [name, Array.from({ length: last - first + 1 }, (_, index) => first + index)]
        throw new Error(`--${name} takes a range of up to 100, such as 0-9, not ${JSON.stringify(text)}`)
      }
      if (typeof allowed !== 'number') {
        if (allowed.includes(text)) return [name, text]
      } else if (/^\d{1,9}$/.test(text) && Number(text) >= allowed) return [name, Number(text)]
      const expected = typeof allowed === 'number' ? `a whole number from ${allowed}` : `one of ${allowed.join(', ')}`
      throw new Error(`--${name} takes ${expected}, not ${JSON.stringify(text)}`)
    })
    return Object.fromEntries(entries)
  } catch (error) {
    console.error(`${(error as Error).message}\nThe flags are: --${Object.keys(spec).join(', --')}`)
    process.exit(2)
  }
}
