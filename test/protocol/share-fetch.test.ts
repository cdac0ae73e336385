import { expect, test } from 'vitest'
import { decodeResponse, ShareFetch } from '../../src/protocol/index.ts'

test('a ShareFetch response may have null records, as those of kfake do', () => {
  const header = '00000007 00'
  const top = '00000000 0000 00 00007530'
  const partition = '00000003 0000 00 0000 00 00000001 00000000 00' + '00' + '01 00'
  const hex = `${header} ${top} 02 ${'11'.repeat(16)} 02 ${partition} 00 01 00`
  const { body } = decodeResponse(ShareFetch, 2, Buffer.from(hex.replaceAll(' ', ''), 'hex'))
  expect(body.responses[0]!.partitions).toMatchObject([{ partitionIndex: 3, records: null, acquiredRecords: [] }])
})
