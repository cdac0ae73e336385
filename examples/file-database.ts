// Stands in for a database in offsets-in-database.ts: one JSON file, for one process, with all-or-nothing writes.
import { existsSync } from 'node:fs'
import { readFile, rename, writeFile } from 'node:fs/promises'

export class FileDatabase<Tables> {
  readonly #path: string
  readonly #empty: Tables

  constructor(path: string, empty: Tables) {
    this.#path = path
    this.#empty = empty
  }

  async read(): Promise<Tables> {
    return existsSync(this.#path) ? JSON.parse(await readFile(this.#path, 'utf8')) : structuredClone(this.#empty)
  }

  /** One at a time. A rename is atomic, so a crash leaves the old file or the new one. */
  async transaction(change: (tables: Tables) => void): Promise<void> {
    const tables = await this.read()
    change(tables)
    await writeFile(`${this.#path}.next`, JSON.stringify(tables), { flush: true })
    await rename(`${this.#path}.next`, this.#path)
  }
}
