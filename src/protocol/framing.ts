// Headers and size prefixes. Encoders include the prefix; decoders take the frame that follows it.
import { OdradekError } from '../errors.ts'
import { ApiVersions, apiByKey } from './apis/index.ts'
import { type Codec, codecOf } from './codec.ts'
import { KafkaCode } from './error-codes.ts'
import { Reader } from './reader.ts'
import {
  type AnyApi,
  field,
  int16,
  int32,
  nullable,
  type RequestInput,
  type ResponseInput,
  type ResponseOf,
  string,
  struct,
} from './schema.ts'
import { joined, type Writer, writtenParts } from './writer.ts'

export interface RequestHeader {
  apiKey: number
  version: number
  correlationId: number
}

export interface DecodedRequest {
  api: AnyApi
  version: number
  correlationId: number
  clientId: string | null
  body: unknown
}

const requestStart = { apiKey: int16, version: int16, correlationId: int32 }
const RequestStart = struct(requestStart)
// The client id keeps its 16-bit length in flexible versions, so only the tags that end a header are bound as flexible.
const WholeRequestHeader = struct({ ...requestStart, clientId: field(nullable(string), { default: null }) })
const ResponseHeader = struct({ correlationId: int32 })
const HeaderTags = struct({})

function headerTags(flexible: boolean): Codec {
  return codecOf(HeaderTags, 'header', flexible ? 1 : 0, flexible)
}

// A client must be able to read this header before it knows the broker's versions.
function responseHeaderTags(api: AnyApi, version: number): Codec {
  return headerTags(version >= api.flexibleSince && api.key !== ApiVersions.key)
}

function bodyCodec(api: AnyApi, direction: 'request' | 'response', version: number): Codec {
  const { name, minVersion, maxVersion } = api
  if (!Number.isInteger(version) || version < minVersion || version > maxVersion) {
    const message = `${name} has no version ${Number(version)} in Odradek: use ${minVersion} to ${maxVersion}`
    throw new OdradekError('UNSUPPORTED_VERSION', message)
  }
  return codecOf(api[direction], name, version, version >= api.flexibleSince)
}

function framed(write: (writer: Writer) => void): [Buffer, ...Uint8Array[]] {
  const parts = writtenParts((writer) => {
    writer.int32(0)
    write(writer)
  })
  parts[0].writeInt32BE(parts.reduce((size, part) => size + part.length, -4))
  return parts
}

export function encodeRequest<A extends AnyApi>(
  api: A,
  version: number,
  header: { correlationId: number; clientId?: string | null },
  body: RequestInput<A>,
): Buffer {
  return joined(encodeRequestParts(api, version, header, body))
}

/** The bytes of `encodeRequest`, with large byte fields not copied: they must not change until they have been sent. */
export function encodeRequestParts<A extends AnyApi>(
  api: A,
  version: number,
  { correlationId, clientId }: { correlationId: number; clientId?: string | null },
  body: RequestInput<A>,
): [Buffer, ...Uint8Array[]] {
  const codec = bodyCodec(api, 'request', version)
  return framed((writer) => {
    codecOf(WholeRequestHeader, 'header', 1, false).write(writer, { apiKey: api.key, version, correlationId, clientId })
    headerTags(version >= api.flexibleSince).write(writer, HeaderTags.zero)
    codec.write(writer, body)
  })
}

export function encodeResponse<A extends AnyApi>(
  api: A,
  version: number,
  correlationId: number,
  body: ResponseInput<A>,
): Buffer {
  const codec = bodyCodec(api, 'response', version)
  const parts = framed((writer) => {
    codecOf(ResponseHeader, 'header', 0, false).write(writer, { correlationId })
    responseHeaderTags(api, version).write(writer, HeaderTags.zero)
    codec.write(writer, body)
  })
  return joined(parts)
}

/** The part of the header that all APIs and versions share, known to Odradek or not. */
export function decodeRequestHeader(frame: Buffer): RequestHeader {
  return codecOf(RequestStart, 'header', 0, false).read(new Reader(frame, 'request'))
}

export function decodeRequest(frame: Buffer): DecodedRequest {
  const { apiKey, version } = decodeRequestHeader(frame)
  const api = apiByKey(apiKey)
  if (!api) throw new OdradekError('UNSUPPORTED_VERSION', `Odradek does not know the API with key ${apiKey}`)
  const codec = bodyCodec(api, 'request', version)
  const reader = new Reader(frame, `${api.name} v${version} request`)
  const { correlationId, clientId } = codecOf(WholeRequestHeader, 'header', 1, false).read(reader)
  headerTags(version >= api.flexibleSince).read(reader)
  return { api, version, correlationId, clientId, body: codec.read(reader) }
}

export function decodeResponse<A extends AnyApi>(
  api: A,
  version: number,
  frame: Buffer,
): { correlationId: number; body: ResponseOf<A> } {
  const codec = bodyCodec(api, 'response', version)
  const reader = new Reader(frame, `${api.name} v${version} response`)
  const correlationId = reader.int32()
  responseHeaderTags(api, version).read(reader)
  try {
    const body = codec.read(reader)
    // Some refusals fit no version's layout, and other bytes would pass for a throttle.
    if (refusesApiVersions(api, frame)) Object.assign(body as object, { throttleTimeMs: 0 })
    return { correlationId, body }
  } catch (error) {
    if (version > 0 && refusesApiVersions(api, frame)) return decodeResponse(api, 0, frame)
    throw error
  }
}

// A broker that is older than the ApiVersions request says so in a version 0 body.
function refusesApiVersions(api: AnyApi, frame: Buffer): boolean {
  return api.key === ApiVersions.key && frame.length >= 6 && frame.readInt16BE(4) === KafkaCode.UNSUPPORTED_VERSION
}
