import { readFileSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { getSystemErrorMap } from 'node:util'
import { quote } from '../errors.ts'
import { usageError } from './messages.ts'

const MAX_FILE_MIB = 4

/** Reads the file that a setting names. */
export function readNamedFile(name: string, origin: string): Buffer {
  const path = name.replace(/^~(?=\/)/, homedir)
  let problem = `it is larger than ${MAX_FILE_MIB} MiB`
  try {
    if (statSync(path).size <= MAX_FILE_MIB * 2 ** 20) return readFileSync(path)
  } catch (error) {
    problem = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? 'that is no file name'
  }
  // What stands in place of a file name may be the key itself.
  const shown = /^[^=]{1,200}$/.test(name) && !/^[\w+/]{40,}$/.test(name) ? quote(name) : 'the file'
  throw usageError(`Cannot read ${shown}, named by ${origin}: ${problem}`)
}
