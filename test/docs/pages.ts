import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const FENCED = /^ *```(\w*).*\n([^]*?)^ *```$/gm

export const read = (path: string) => readFileSync(join(ROOT, path), 'utf8')

const docs = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'))
export const pages = ['README.md', 'CHANGELOG.md', ...docs.map((name) => `docs/${name}`)]

export const prose = (page: string) => read(page).replace(FENCED, '')

export function linksOf(page: string) {
  return [...prose(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([link, path, anchor]) => {
    return { page, link, anchor, target: path ? join(dirname(page), path) : page }
  })
}
