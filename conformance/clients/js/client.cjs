// Runs S3 commands through the AWS SDK for JavaScript. ../driver.py describes the protocol.
// CommonJS, because only `require` honours the NODE_PATH that leads to the installed packages.
const fs = require("node:fs");
const readline = require("node:readline");
const { pipeline } = require("node:stream/promises");
const s3 = require("@aws-sdk/client-s3");
const { Upload } = require("@aws-sdk/lib-storage");
const { getSignedUrl } = require("@aws-sdk/s3-request-presigner");

const PAGE_SIZE = 2;
const client = new s3.S3Client();

const commands = {
  async put(Bucket, Key, file) {
    await client.send(new s3.PutObjectCommand({ Bucket, Key, Body: fs.createReadStream(file) }));
  },
  async upload(Bucket, Key, file) {
    await new Upload({ client, params: { Bucket, Key, Body: fs.createReadStream(file) } }).done();
  },
  async get(Bucket, Key, file, Range) {
    const { Body } = await client.send(new s3.GetObjectCommand({ Bucket, Key, Range }));
    await pipeline(Body, fs.createWriteStream(file));
  },
  async list(Bucket, Prefix, Delimiter) {
    const names = [];
    const pages = s3.paginateListObjectsV2({ client, pageSize: PAGE_SIZE }, { Bucket, Prefix, Delimiter });
    for await (const { Contents = [], CommonPrefixes = [] } of pages) {
      names.push(...Contents.map((object) => object.Key), ...CommonPrefixes.map((folder) => folder.Prefix));
    }
    return names;
  },
  async copy(Bucket, source, Key) {
    const CopySource = `${Bucket}/${encodeURIComponent(source)}`;
    await client.send(new s3.CopyObjectCommand({ Bucket, Key, CopySource }));
  },
  async delete(Bucket, Key) {
    await client.send(new s3.DeleteObjectCommand({ Bucket, Key }));
  },
  async "delete-many"(Bucket, ...keys) {
    const Delete = { Objects: keys.map((Key) => ({ Key })) };
    const { Deleted = [] } = await client.send(new s3.DeleteObjectsCommand({ Bucket, Delete }));
    return Deleted.map((object) => object.Key);
  },
  async "presign-get"(Bucket, Key) {
    return [await getSignedUrl(client, new s3.GetObjectCommand({ Bucket, Key }))];
  },
  async "presign-put"(Bucket, Key, file) {
    // The SDK puts the body's checksum into the URL, and takes a missing body for an empty one.
    const Body = fs.readFileSync(file);
    return [await getSignedUrl(client, new s3.PutObjectCommand({ Bucket, Key, Body }))];
  },
};

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...args] = line.split("\t");
    try {
      console.log(["ok", ...((await commands[name](...args)) ?? [])].join("\t"));
    } catch (error) {
      console.log(`error\t${error.name}: ${error.message}`.replaceAll("\n", " "));
    }
  }
  client.destroy();
}

main();
