// The entry point `odradek/protocol`: see docs/protocol.md.
export {
  type Body,
  Connection,
  type ConnectionOptions,
  type SaslOptions,
  type SendOptions,
  type VersionRange,
} from './cluster/index.ts'
export { type ErrorCode, OdradekError } from './errors.ts'
export * from './protocol/index.ts'
export {
  type BatchInput,
  type Codecs,
  type Compression,
  crc32c,
  type DecodedBatch,
  type DecodedRecord,
  type DecodeSettings,
  decodeBatches,
  encodeBatch,
  type Header,
  type RecordInput,
} from './protocol/records/index.ts'
