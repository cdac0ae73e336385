import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { Consumer, groupLag, Producer, ShareConsumer } from 'odradek'
import { instrument } from 'odradek/otel'
import { expect, test } from 'vitest'
import { linksOf, pages, prose, ROOT, read } from './pages.ts'

function anchorsOf(page: string): string[] {
  return [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title = '']) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

/** The names that appear in no code span of these pages. */
function undocumented(names: string[], ...where: string[]): string[] {
  expect(names.length).toBeGreaterThan(1)
  const spans = where.flatMap((page) => prose(`docs/${page}.md`).match(/`[^`]+`/g) ?? [])
  const words = new Set(spans.join(' ').match(/\w+/g))
  return names.filter((name) => !words.has(name))
}

/** The product lists what it accepts when it refuses something else. */
async function accepted(attempt: () => unknown): Promise<string[]> {
  const message = await Promise.resolve()
    .then(attempt)
    .then(String, (error: Error) => error.message)
  return (
    /The options are (.*)/.exec(message)?.[1]?.split(', ') ?? message.split(', not')[0]?.match(/(?<=')\w+(?=')/g) ?? []
  )
}

const wrong = { wrong: true } as never
const base = { brokers: 'localhost:9092', groupId: 'billing' }
// Neither is ever read, so neither connects.
const consumer = new Consumer(base)
const share = new ShareConsumer(base)

test('relative links lead to a file, and to a heading in it', () => {
  const links = pages.flatMap(linksOf)
  expect(links.length).toBeGreaterThan(pages.length)
  const broken = links.filter(({ target, anchor }) => {
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor))
  })
  expect(broken.map(({ page, link }) => `${page} ${link}`)).toEqual([])
})

test('every page and example is linked to', () => {
  const targets = new Set(pages.flatMap(linksOf).map(({ target }) => target))
  const examples = readdirSync(join(ROOT, 'examples')).map((name) => `examples/${name}`)
  expect([...pages.slice(1), ...examples].filter((path) => !targets.has(path))).toEqual([])
})

test('every error code is documented', () => {
  const codes = read('src/errors.ts').match(/(?<=^ {2}\| ')\w+/gm) ?? []
  expect(undocumented(codes, 'errors')).toEqual([])
})

test.each([
  ['option of Consumer', () => new Consumer(wrong), ['api']],
  ['fetch option', () => new Consumer({ ...base, fetch: wrong }), ['api']],
  ['option of run()', () => consumer.run(wrong), ['handlers', 'api']],
  ['retry option', () => consumer.run({ retry: wrong }), ['handlers']],
  ['option of ShareConsumer', () => new ShareConsumer(wrong), ['share-groups', 'api']],
  ['option of Producer', () => new Producer(wrong), ['writing', 'api']],
  ['option of groupLag()', () => groupLag(wrong), ['monitoring', 'api']],
  ['option of instrument()', () => instrument(consumer, wrong), ['monitoring']],
  ['event of Consumer', () => consumer.on(wrong, () => {}), ['monitoring']],
  ['event of ShareConsumer', () => share.on(wrong, () => {}), ['monitoring']],
])('every %s is documented', async (_, attempt, where) => {
  expect(undocumented(await accepted(attempt), ...where)).toEqual([])
})

test('every figure of stats() is documented', () => {
  expect(undocumented(Object.keys({ ...consumer.stats(), ...share.stats() }), 'monitoring')).toEqual([])
})
