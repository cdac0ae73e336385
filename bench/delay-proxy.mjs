// Adds a round-trip time to a local port. It is a process of its own, so that no client pays for its CPU.
import net from 'node:net'

const oneWayMs = Number(process.argv[2]) / 2
let targetPort

function relay(from, to) {
  const queue = []
  const flush = () => {
    while (queue.length > 0 && queue[0].dueAt <= performance.now()) to.write(queue.shift().chunk)
    if (queue.length > 0) setTimeout(flush, 1)
  }
  from.on('data', (chunk) => {
    // Timers tick in whole milliseconds and so fire half of one late on average.
    if (queue.push({ chunk, dueAt: performance.now() + oneWayMs - 0.5 }) === 1) setTimeout(flush, oneWayMs)
  })
  from.on('error', () => {}).on('close', () => to.destroy())
}

const server = net.createServer({ noDelay: true }, (client) => {
  const broker = net.connect({ host: '127.0.0.1', port: targetPort, noDelay: true })
  relay(client, broker)
  relay(broker, client)
})
server.listen(0, '127.0.0.1', () => process.send(server.address().port))
process.on('message', (port) => {
  targetPort = port
})
process.on('disconnect', () => process.exit())
