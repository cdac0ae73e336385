import { Duplex } from 'node:stream'

/** Two ends of a connection in memory. Bytes and hang-ups cross in order, through `setImmediate`. */
export function socketPair(): [Duplex, Duplex] {
  const end = (peer: () => Duplex): Duplex =>
    new Duplex({
      allowHalfOpen: false,
      read() {},
      write(chunk: Buffer, _encoding, done) {
        const copy = Buffer.from(chunk)
        setImmediate(() => peer().destroyed || peer().push(copy))
        done()
      },
      final(done) {
        done()
        this.destroy()
      },
      destroy(error, done) {
        if (!peer().destroyed) setImmediate(() => peer().destroy())
        done(error)
      },
    })
  const client: Duplex = end(() => server)
  const server: Duplex = end(() => client)
  return [client, server]
}

export function refusedSocket(host: string, port: number): Duplex {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() })
  const error = Object.assign(new Error(`connect ECONNREFUSED ${host}:${port}`), { code: 'ECONNREFUSED' })
  setImmediate(() => socket.destroy(error))
  return socket
}
