// Binds a declaration to one version: picks the fields and encodings once, and composes closures from them.
import { inspect } from 'node:util'
import { OdradekError, printable } from '../errors.ts'
import type { Reader } from './reader.ts'
import { type Field, isInVersion, type Type } from './schema.ts'
import { type Writer, written } from './writer.ts'

export interface Codec<T = unknown> {
  read: (reader: Reader) => T
  write: (writer: Writer, value: unknown) => void
}

/** `path` names the value in errors. */
interface Place {
  version: number
  flexible: boolean
  path: string
}

type Struct = Record<string, unknown>

const MAX_STRING_BYTES = 0x7fff
const UUID = /^[\w-]{21}[AQgw]$/

const bound = new WeakMap<Type, Codec[]>()

/** The codec of a whole message, built on first use. */
export function codecOf<Out>(type: Type<Out, unknown>, name: string, version: number, flexible: boolean): Codec<Out> {
  let versions = bound.get(type)
  if (!versions) bound.set(type, (versions = []))
  return (versions[version] ??= bind(type, { version, flexible, path: name })) as Codec<Out>
}

function invalid({ path, version }: Place, problem: string): OdradekError {
  return new OdradekError('INVALID_MESSAGE', `Cannot encode ${path} in version ${version}: ${problem}`)
}

// Only numbers are shown: text and bytes may be secrets.
function expected(place: Place, what: string, value: unknown): OdradekError {
  const shown = value == null || typeof value === 'number' || typeof value === 'bigint'
  return invalid(place, `expected ${what}, got ${shown ? printable(inspect(value)) : `another ${typeof value}`}`)
}

function bind(type: Type, place: Place): Codec {
  const nullable = place.version >= type.nullableSince
  switch (type.kind) {
    case 'bool':
      return {
        read: (reader) => reader.int8() !== 0,
        write(writer, value) {
          if (typeof value !== 'boolean') throw expected(place, 'a boolean', value)
          writer.int8(value ? 1 : 0)
        },
      }
    case 'int8':
      return { read: (reader) => reader.int8(), write: (writer, value) => writer.int8(integer(value, 8, place)) }
    case 'int16':
      return { read: (reader) => reader.int16(), write: (writer, value) => writer.int16(integer(value, 16, place)) }
    case 'int32':
      return { read: (reader) => reader.int32(), write: (writer, value) => writer.int32(integer(value, 32, place)) }
    case 'int64':
      return {
        read: (reader) => reader.int64(),
        write(writer, value) {
          if (typeof value !== 'bigint' || value < -0x8000000000000000n || value > 0x7fffffffffffffffn) {
            throw expected(place, 'a bigint of 64 bits', value)
          }
          writer.int64(value)
        },
      }
    case 'uuid':
      return {
        read: (reader) => reader.text(16, 'base64url'),
        write(writer, value) {
          if (typeof value !== 'string' || !UUID.test(value)) {
            throw expected(place, 'a UUID as 22 base64url characters', value)
          }
          writer.text(value, 16, 'base64url')
        },
      }
    case 'string':
      return bindString(lengthPrefix(16, nullable, place), place)
    case 'bytes':
    case 'records':
      return bindBytes(lengthPrefix(32, nullable, place), place)
    case 'array':
      return bindArray(lengthPrefix(32, nullable, place), type.element, place)
    case 'struct':
      return nullable ? withPresenceByte(bindStruct(type.fields, place)) : bindStruct(type.fields, place)
  }
}

function integer(value: unknown, bits: number, place: Place): number {
  if (typeof value === 'number' && (value << (32 - bits)) >> (32 - bits) === value) return value
  throw expected(place, `an integer of ${bits} bits`, value)
}

/** A length or count, where -1 stands for null. */
interface LengthPrefix {
  read(reader: Reader): number
  write(writer: Writer, length: number): void
}

function lengthPrefix(bits: 16 | 32, nullable: boolean, place: Place): LengthPrefix {
  const { flexible, path } = place
  return {
    read(reader) {
      const length = flexible ? reader.unsignedVarint() - 1 : bits === 16 ? reader.int16() : reader.int32()
      // Every element takes at least a byte, so this also bounds loops and allocations.
      if (length > reader.remaining) throw reader.malformed(`${path} has length ${length}, which passes the end`)
      if (length < 0 && !nullable) throw reader.malformed(`${path} is null`)
      return length
    },
    write(writer, length) {
      if (length < 0 && !nullable) throw invalid(place, 'it cannot be null')
      if (flexible) writer.unsignedVarint(length + 1)
      else if (bits === 16) writer.int16(length)
      else writer.int32(length)
    },
  }
}

function bindString(prefix: LengthPrefix, place: Place): Codec {
  return {
    read(reader) {
      const length = prefix.read(reader)
      return length < 0 ? null : reader.text(length, 'utf8')
    },
    write(writer, value) {
      if (value === null) return prefix.write(writer, -1)
      if (typeof value !== 'string') throw expected(place, 'a string', value)
      const length = Buffer.byteLength(value)
      if (length > MAX_STRING_BYTES) throw invalid(place, `it has ${length} bytes; Kafka allows ${MAX_STRING_BYTES}`)
      prefix.write(writer, length)
      writer.text(value, length, 'utf8')
    },
  }
}

function bindBytes(prefix: LengthPrefix, place: Place): Codec {
  return {
    read(reader) {
      const length = prefix.read(reader)
      return length < 0 ? null : reader.bytes(length)
    },
    write(writer, value) {
      if (value === null) return prefix.write(writer, -1)
      if (!(value instanceof Uint8Array)) throw expected(place, 'a Buffer', value)
      prefix.write(writer, value.length)
      writer.bytes(value)
    },
  }
}

function bindArray(prefix: LengthPrefix, element: Type, place: Place): Codec {
  const { read, write } = bind(element, { ...place, path: `${place.path}[]` })
  return {
    read(reader) {
      const length = prefix.read(reader)
      if (length < 0) return null
      const items: unknown[] = []
      for (let index = 0; index < length; index++) items.push(read(reader))
      return items
    },
    write(writer, value) {
      if (value === null) return prefix.write(writer, -1)
      if (!Array.isArray(value)) throw expected(place, 'an array', value)
      prefix.write(writer, value.length)
      for (const item of value) write(writer, item)
    },
  }
}

function withPresenceByte({ read, write }: Codec): Codec {
  return {
    read: (reader) => (reader.int8() < 0 ? null : read(reader)),
    write(writer, value) {
      writer.int8(value === null ? -1 : 1)
      if (value !== null) write(writer, value)
    },
  }
}

function bindStruct(fields: Readonly<Record<string, Field>>, place: Place): Codec {
  const slots = Object.entries(fields).map(([name, field]) => {
    const own = { ...place, path: `${place.path}.${name}` }
    const present = isInVersion(field, place.version)
    const { read, write } = bind(field.type, own)
    return { name, field, place: own, present, inline: present && field.tag === undefined, read, write }
  })
  const inline = slots.filter((slot) => slot.inline)
  const tagged = slots.filter((slot) => slot.present && !slot.inline).sort((a, b) => a.field.tag! - b.field.tag!)
  const refused = slots.filter((slot) => !slot.present && !slot.field.ignorable)
  const { flexible } = place

  return {
    read(reader) {
      // Every field is set in declaration order, so that all versions give objects of one shape.
      const struct: Struct = {}
      for (const slot of slots) struct[slot.name] = slot.inline ? slot.read(reader) : slot.field.default
      for (let count = flexible ? reader.unsignedVarint() : 0; count > 0; count--) {
        const tag = reader.unsignedVarint()
        const length = reader.unsignedVarint()
        const slot = tagged.find(({ field }) => field.tag === tag)
        if (slot) struct[slot.name] = reader.within(length, slot.read)
        else reader.skip(length)
      }
      return struct
    },
    write(writer, value) {
      if (typeof value !== 'object' || value === null) throw expected(place, 'an object', value)
      const struct = value as Struct
      for (const slot of refused) {
        if (!isDefault(slot.field, struct[slot.name])) throw invalid(slot.place, 'this version has no such field')
      }
      for (const slot of inline) {
        const given = struct[slot.name]
        slot.write(writer, given === undefined && !slot.field.required ? slot.field.default : given)
      }
      if (!flexible) return
      let count = 0
      for (const slot of tagged) if (!isDefault(slot.field, struct[slot.name])) count++
      writer.unsignedVarint(count)
      if (count === 0) return
      for (const slot of tagged) {
        if (!isDefault(slot.field, struct[slot.name])) writeTag(writer, slot.field.tag!, slot.write, struct[slot.name])
      }
    },
  }
}

function writeTag(writer: Writer, tag: number, write: Codec['write'], value: unknown): void {
  const bytes = written((inner) => write(inner, value))
  writer.unsignedVarint(tag)
  writer.unsignedVarint(bytes.length)
  writer.bytes(bytes)
}

function isDefault({ type, default: fallback }: Field, value: unknown): boolean {
  if (value === undefined || value === fallback) return true
  if (typeof value !== 'object' || value === null || fallback === null) return false
  if (type.kind !== 'struct') return typeof fallback === 'object' && 'length' in value && value.length === 0
  return Object.entries(type.fields).every(([name, field]) => isDefault(field, (value as Struct)[name]))
}
