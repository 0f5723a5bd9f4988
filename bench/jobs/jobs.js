// A service that does its work through pg-boss. Usage: node jobs.js ADDRESS PORT
// The PG variables name the database. Each request is a JSON object, and its path names one of the actions.
'use strict'

const http = require('node:http')
const { json } = require('node:stream/consumers')
const PgBoss = require('pg-boss')

// The timers are off, since their work would fall outside the rounds. The pool keeps its connection.
const boss = new PgBoss({ supervise: false, schedule: false, idleTimeoutMillis: 0 })

// pg-boss hides the errors of a fetch, so each step must show that it has done its work.
async function work (queue, batchSize, output) {
  const jobs = await boss.fetch(queue, { batchSize })
  const { affected } = await boss.complete(queue, jobs.map(job => job.id), output)
  if (affected !== batchSize) throw new Error(`${affected} of ${batchSize} jobs of ${queue} were completed`)
}

const actions = {
  async '/fill' ({ queue, finished, waiting }) {
    await boss.createQueue(queue)
    await boss.insert(Array.from({ length: finished + waiting }, (_, order) => ({ name: queue, data: { order } })))
    await work(queue, finished, { sent: true })
  },

  async '/job' ({ queue, order }) {
    if (!await boss.send(queue, { order })) throw new Error(`${queue} refused a job`)
    await work(queue, 1, { receipt: order })
  }
}

boss.start().then(() => http.createServer(async (request, response) => {
  try {
    await actions[request.url](await json(request))
    response.end()
  } catch (error) {
    response.writeHead(500).end(String(error))
  }
}).listen(Number(process.argv[3]), process.argv[2]))
