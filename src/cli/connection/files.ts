import { readdirSync, readFileSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { getSystemErrorMap } from 'node:util'
import { quote } from '../../errors.ts'
import { usageError } from '../messages.ts'

const MAX_FILE_MIB = 4

/** The names under which OpenSSL looks for authorities in a folder. */
const HASHED_NAME = /^[\da-f]{8}\.\d+$/

export function expandHome(name: string): string {
  return name.replace(/^~(?=\/)/, homedir)
}

/** The paths of the certificates in a folder, or undefined if `name` is no folder that can be listed. */
export function certificatesIn(name: string): string[] | undefined {
  const folder = expandHome(name)
  let names: string[]
  try {
    names = readdirSync(folder)
  } catch {
    return undefined
  }
  const hashed = names.filter((each) => HASHED_NAME.test(each))
  // Removing a certificate leaves its link behind.
  return (hashed.length > 0 ? hashed : names.filter((each) => /\.(pem|crt)$/i.test(each)))
    .map((each) => join(folder, each))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
}

/** Reads the file that a setting names. */
export function readNamedFile(name: string, origin: string): Buffer {
  const path = expandHome(name)
  try {
    if (statSync(path).size <= MAX_FILE_MIB * 2 ** 20) return readFileSync(path)
  } catch (error) {
    throw unreadable(name, origin, error)
  }
  throw unreadable(name, origin, `it is larger than ${MAX_FILE_MIB} MiB`)
}

/** `cause` is an error of the file system, or words. */
export function unreadable(name: string, origin: string, cause: unknown): Error {
  const known = getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0)?.[1]
  const problem = typeof cause === 'string' ? cause : (known ?? 'that is no file name')
  // What stands in place of a file name may be the key itself.
  const shown = /^[^=]{1,200}$/.test(name) && !/^[\w+/]{40,}$/.test(name) ? quote(name) : 'the file'
  return usageError(`Cannot read ${shown}, named by ${origin}: ${problem}`)
}
