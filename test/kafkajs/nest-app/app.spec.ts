import { expect, test } from '@jest/globals'
import { firstValueFrom, take, toArray } from 'rxjs'
import { Shop, start } from './app.js'

test('events are handled, a failed one comes again, and requests get replies', async () => {
  const app = await start()
  try {
    const shop = app.get(Shop)
    for (const id of [1, 2, 3]) await shop.order(id)
    expect(await firstValueFrom(shop.handled.pipe(take(4), toArray()))).toEqual([1, 2, 2, 3])
    expect(await Promise.all([shop.sum([1, 2, 3]), shop.sum([4, 5])])).toEqual([{ total: 6 }, { total: 9 }])
  } finally {
    await app.close()
  }
}, 100_000)
