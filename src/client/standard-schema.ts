import { invalidOption } from '../errors.ts'

/** What a Standard Schema gives: the value, or what is wrong with it. */
export type Validation<T> =
  | { readonly value: T; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        message: string
        path?: readonly (PropertyKey | { key: PropertyKey })[] | undefined
      }[]
    }

/** The part of https://standardschema.dev that Odradek uses. zod, valibot and ArkType schemas fit. */
export interface StandardSchema<T> {
  readonly '~standard': { readonly validate: (value: unknown) => Validation<T> | Promise<Validation<T>> }
}

/** The validator gives the schema's output, or throws. */
export function validatorOf<T>(schema: StandardSchema<T>, optionName: string): (value: unknown) => T | Promise<T> {
  const standard = schema?.['~standard']
  if (typeof standard?.validate !== 'function') {
    throw invalidOption(optionName, 'must be a Standard Schema, such as one from zod or valibot')
  }
  return (value) => {
    const result = standard.validate(value)
    return result instanceof Promise ? result.then(validated) : validated(result)
  }
}

function validated<T>(result: Validation<T>): T {
  if (!result.issues) return result.value
  const problems = result.issues.slice(0, 5).map(({ message, path = [] }) => {
    const at = path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.')
    return at ? `${at}: ${message}` : message
  })
  throw new Error(problems.join('; '), { cause: result.issues })
}
