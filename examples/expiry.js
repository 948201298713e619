// Documents that expire. Run it with:
//
//     ebb shell data examples/expiry.js
//
// It starts by dropping the database `expiry_example`, so it can be run again.

use expiry_example
db.dropDatabase()

print("\n1. A download limit: an address's counter lasts 2 seconds from its first download.")
db.downloads.createIndex({ since: 1 }, { expireAfterSeconds: 2 })

// One atomic statement starts a counter or adds to it. A server refuses the
// download when the count that comes back is over its limit.
db.downloads.findOneAndUpdate(
  { _id: "203.0.113.7" },
  { $inc: { count: 1 }, $setOnInsert: { since: new Date() } },
  { upsert: true, returnDocument: "after" },
)
db.downloads.findOneAndUpdate(
  { _id: "203.0.113.7" },
  { $inc: { count: 1 }, $setOnInsert: { since: new Date() } },
  { upsert: true, returnDocument: "after" },
)

print("\n2. An event log: each event says when it expires.")
db.events.createIndex({ until: 1 }, { expireAfterSeconds: 0 })
db.events.insertMany([
  { _id: 1, text: "cache warmed", until: new Date(Date.now() + 2 * 1000) },
  { _id: 2, text: "disk replaced", until: new Date(Date.now() + 24 * 60 * 60 * 1000) },
])
db.events.find({}, { text: 1 })

print("\n3. Waiting 2 seconds. Nothing below deletes anything.")
sleep(2000)

print("\nThe counter is gone, so the address may download again:")
db.downloads.find()

print("\nThe short event is gone, and the other stays for a day:")
db.events.find({}, { text: 1 })
