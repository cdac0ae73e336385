import { parseArgs } from 'node:util'

/** Each flag takes a whole number from the one given, or one of the words listed. */
type Spec = Record<string, number | readonly string[]>
type Values<S extends Spec> = { [Name in keyof S]?: S[Name] extends readonly (infer Word)[] ? Word : number }

/** Ends the process with a message if the command line is wrong. */
export function readFlags<const S extends Spec>(spec: S): Values<S> {
  try {
    const options = Object.fromEntries(Object.keys(spec).map((name) => [name, { type: 'string' as const }]))
    const entries = Object.entries(parseArgs({ options }).values).map(([name, text = '']) => {
      const allowed = spec[name]!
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
