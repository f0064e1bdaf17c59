// Sending a file: whole if it is small, and otherwise in parts, each with a checksum.

import { crc32 } from "./digests.js";
import { ApiError, xmlText } from "./http.js";
import { inTurns } from "./lake.js";
import { s3 } from "./s3.js";

const PART_BYTES = 8 << 20;
const MAX_PARTS = 10_000;
const ATTEMPTS = 3;

async function put(object, blob, { headers, ...options }) {
  const body = new Uint8Array(await blob.arrayBuffer());
  const checksum = crc32(body);
  const reply = await s3("PUT", object, { ...options, body, headers: { ...headers, "x-amz-checksum-crc32": checksum } });
  return { checksum, etag: reply.getResponseHeader("etag") };
}

async function withRetries(attempt) {
  for (let tried = 1; ; tried++) {
    try {
      return await attempt();
    } catch (error) {
      if (tried === ATTEMPTS || !(error.status === 0 || error.status >= 500)) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000 * tried));
    }
  }
}

async function putParts(object, file, uploadId, { signal, onProgress }) {
  const size = Math.max(PART_BYTES, Math.ceil(file.size / MAX_PARTS));
  const sent = new Array(Math.ceil(file.size / size)).fill(0);
  const [parts, failure] = [[], new AbortController()];
  const putPart = async (index) => {
    const options = {
      query: { uploadId, partNumber: index + 1 },
      signal: AbortSignal.any([signal, failure.signal]),
      onProgress(bytes) {
        sent[index] = bytes;
        onProgress(sent.reduce((sum, bytes) => sum + bytes));
      },
    };
    const { checksum, etag } = await withRetries(() => put(object, file.slice(index * size, (index + 1) * size), options));
    parts[index] =
      `<Part><PartNumber>${index + 1}</PartNumber><ETag>${etag}</ETag><ChecksumCRC32>${checksum}</ChecksumCRC32></Part>`;
  };
  await inTurns(sent.keys(), putPart).finally(() => failure.abort());
  return `<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`;
}

/** Unless `replaces` is set, it fails with status 412 if the key is taken. */
export async function upload(object, file, { replaces, signal, onProgress }) {
  const type = { "content-type": file.type || "application/octet-stream" };
  const condition = replaces ? {} : { "if-none-match": "*" };
  if (file.size <= PART_BYTES) {
    await put(object, file, { headers: { ...type, ...condition }, signal, onProgress });
    return;
  }
  // The condition is tested only at the end, which is a long way to go for a refusal.
  if (!replaces && (await s3("HEAD", object).catch(() => false))) {
    throw new ApiError(412, "PreconditionFailed", "the key is taken");
  }
  const headers = { ...type, "x-amz-checksum-algorithm": "CRC32" };
  const uploadId = xmlText((await s3("POST", object, { query: { uploads: "" }, headers })).responseXML, "UploadId");
  try {
    const body = await putParts(object, file, uploadId, { signal, onProgress });
    await s3("POST", object, { query: { uploadId }, headers: condition, body });
  } catch (error) {
    // The first failure is the one to report.
    await s3("DELETE", object, { query: { uploadId } }).catch(() => {});
    throw error;
  }
}
