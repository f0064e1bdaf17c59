//! Sending one version in the shape that it was written in, so that its ETag and checksum come out the same.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::TryStreamExt;
use http::{HeaderMap, Method};
use nunatak_meta::iso_time;
use nunatak_store::replication::{Changed, Outcome, Task, Work};
use nunatak_store::{Algorithm, Checksum, DataKey, Hasher, KeySource, Object, StorageClass, Store};

use super::MARK;
use super::peer::{Document, Fault, Kind, Payload, Peer, Reply, Request, has_dot_segment};
use crate::reply::{SetHeader, Xml};
use crate::{checksums, encryption, lock, write};

/// How a server refuses a checksum algorithm that it does not know, among other things.
const UNKNOWN_CHECKSUM_CODES: [&str; 4] =
    ["InvalidArgument", "InvalidPart", "InvalidRequest", "NotImplemented"];

type Query = Vec<(&'static str, String)>;

pub struct Sender<'a> {
    pub store: &'a Store,
    pub peer: Peer<'a>,
    pub task: &'a Task,
}

impl Sender<'_> {
    pub async fn send(&self) -> Result<Outcome, Fault> {
        let Task { key, object, work, .. } = self.task;
        if has_dot_segment(key) && !self.peer.is_nunatak().await? {
            return Err(Fault::new(Kind::Refusal, "a key with a . or .. segment can go only to a Nunatak"));
        }
        let reply = match work {
            Work::Attributes { changed, remote_version } => {
                return Box::pin(self.attributes(*changed, remote_version.as_deref())).await;
            }
            Work::Content if object.summary.is_delete_marker => {
                self.call(Request::new(Method::DELETE, self.marked(Vec::new()), self.common_headers()))
                    .await?
            }
            Work::Content => Box::pin(self.content()).await?,
        };
        Ok(Outcome::Sent(reply.header("x-amz-version-id").filter(|id| *id != "null").map(String::from)))
    }

    async fn call(&self, request: Request) -> Result<Reply, Fault> {
        Box::pin(self.peer.call(&self.task.key, request)).await
    }

    fn marked(&self, mut query: Query) -> Query {
        query.push((MARK, self.task.mark.to_string()));
        query
    }

    fn key_source(&self) -> Option<&KeySource> {
        self.task.object.detail.encryption.as_ref().map(|encryption| &encryption.source)
    }

    fn common_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(account) = &self.task.rule.account {
            headers.set("x-amz-expected-bucket-owner", account);
        }
        headers
    }

    /// All that is said about a new object, but for its checksum.
    fn object_headers(&self) -> HeaderMap {
        let Task { object: Object { summary, detail }, rule, .. } = self.task;
        let (mut headers, attributes) = (self.common_headers(), &detail.attributes);
        for (name, value) in &attributes.headers {
            headers.set_bytes(name, &write::wire_form(value));
        }
        if !attributes.tags.is_empty() {
            let tags =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(&attributes.tags).finish();
            headers.set("x-amz-tagging", tags.replace('+', "%20"));
        }
        let own_class = Some(summary.storage().class).filter(|class| *class != StorageClass::Standard);
        if let Some(class) = rule.class.or(own_class) {
            headers.set("x-amz-storage-class", class.name());
        }
        if let Some(retention) =
            attributes.retention.filter(|retention| retention.until > self.store.env().now())
        {
            headers.set(lock::MODE, lock::mode_name(retention.mode));
            headers.set(lock::UNTIL, iso_time(retention.until));
        }
        if attributes.legal_hold == Some(true) {
            headers.set(lock::LEGAL_HOLD, lock::hold_name(true));
        }
        match self.key_source() {
            Some(KeySource::Managed) => headers.set(encryption::ALGORITHM, "AES256"),
            Some(KeySource::Kms { context, .. }) => {
                headers.set(encryption::ALGORITHM, "aws:kms");
                rule.kms_key.iter().for_each(|key| headers.set(encryption::KMS_KEY_ID, key));
                context.iter().for_each(|context| headers.set(encryption::KMS_CONTEXT, context));
            }
            Some(KeySource::Customer) | None => {}
        }
        headers
    }

    async fn content(&self) -> Result<Reply, Fault> {
        if self.key_source() == Some(&KeySource::Customer) {
            return Err(Fault::new(
                Kind::Refusal,
                "an SSE-C object cannot be read without its customer's key",
            ));
        }
        let Object { summary, detail } = &self.task.object;
        let key = self.store.data_key(detail.encryption.as_ref(), None).await?;
        let mut checksum = summary.checksum.as_ref();
        loop {
            let sent = if detail.parts.is_empty() {
                self.whole(key.as_ref(), checksum).await
            } else {
                self.in_parts(key.as_ref(), checksum).await
            };
            match sent {
                // Without the checksum, an MD5 guards the bytes.
                Err(fault) if checksum.is_some() && UNKNOWN_CHECKSUM_CODES.contains(&fault.code.as_str()) => {
                    checksum = None;
                }
                sent => return sent,
            }
        }
    }

    /// Streams `range` as the body of a request. Without a checksum it is read twice, first for its MD5.
    async fn put(
        &self,
        mut request: Request,
        range: Range<u64>,
        key: Option<&DataKey>,
        checksum: Option<&Checksum>,
    ) -> Result<Reply, Fault> {
        let object = &self.task.object;
        if let Some(checksum) = checksum {
            checksums::set_value(&mut request.headers, checksum);
        } else if !request.headers.contains_key("content-md5") {
            let (mut pieces, mut md5) =
                (self.store.read(object, range.clone(), key.cloned()), Hasher::new(Algorithm::Md5));
            while let Some(piece) = pieces.try_next().await? {
                md5.update(&piece);
            }
            request.headers.set("content-md5", BASE64_STANDARD.encode(md5.finish().digest));
        }
        if !range.is_empty() {
            request.headers.set("content-length", range.end - range.start);
            request.payload = Payload::Content(self.store.read(object, range, key.cloned()));
        }
        self.call(request).await
    }

    async fn whole(&self, key: Option<&DataKey>, checksum: Option<&Checksum>) -> Result<Reply, Fault> {
        let (summary, mut headers) = (&self.task.object.summary, self.object_headers());
        if !matches!(self.key_source(), Some(KeySource::Kms { .. }))
            && let Ok(md5) = hex::decode(&summary.etag)
        {
            headers.set("content-md5", BASE64_STANDARD.encode(md5));
        }
        self.put(Request::new(Method::PUT, self.marked(Vec::new()), headers), 0..summary.size, key, checksum)
            .await
    }

    async fn in_parts(&self, key: Option<&DataKey>, checksum: Option<&Checksum>) -> Result<Reply, Fault> {
        let mut headers = self.object_headers();
        if let Some(checksum) = checksum {
            headers.set("x-amz-checksum-algorithm", checksum.algorithm.name());
            checksums::set_kind(&mut headers, checksum);
        }
        // Marked, so that a caller who may not make replicas learns it before the parts are sent.
        let query = self.marked(vec![("uploads", String::new())]);
        let created = self.call(Request::new(Method::POST, query, headers)).await?;
        let id = Document::parse(&created.body).upload_id;
        if id.is_empty() {
            return Err(Fault::new(Kind::Passing, "the remote gave no upload id"));
        }
        let completed = self.fill_upload(&id, key, checksum).await;
        if completed.is_err() {
            // If this fails too, the upload is left to the destination's lifecycle rules.
            let _ =
                self.call(Request::new(Method::DELETE, vec![("uploadId", id)], self.common_headers())).await;
        }
        completed
    }

    async fn fill_upload(
        &self,
        id: &str,
        key: Option<&DataKey>,
        whole: Option<&Checksum>,
    ) -> Result<Reply, Fault> {
        let (mut list, mut start) = (Xml::new("CompleteMultipartUpload"), 0);
        for (position, part) in self.task.object.detail.parts.iter().enumerate() {
            let (number, checksum) = (position + 1, whole.and(part.checksum.as_ref()));
            let query = vec![("partNumber", number.to_string()), ("uploadId", id.to_owned())];
            let request = Request::new(Method::PUT, query, self.common_headers());
            let reply = self.put(request, start..start + part.size, key, checksum).await?;
            start += part.size;
            let etag = reply.header("etag").unwrap_or_default();
            list.nest("Part", |xml| {
                _ = xml.field("PartNumber", number).field("ETag", etag).checksum(checksum)
            });
        }
        let mut headers = self.common_headers();
        if let Some(whole) = whole.filter(|whole| whole.composite_of.is_none()) {
            checksums::set_value(&mut headers, whole);
            checksums::set_kind(&mut headers, whole);
        }
        let request = Request::new(Method::POST, self.marked(vec![("uploadId", id.to_owned())]), headers);
        self.call(Request { payload: Payload::Document(list.finish().into()), ..request }).await
    }

    /// The subresources to write, each with its document.
    fn documents(&self, changed: Changed) -> Vec<(&'static str, Xml)> {
        let (attributes, mut documents) = (&self.task.object.detail.attributes, Vec::new());
        if changed.tags {
            let mut xml = Xml::new("Tagging");
            xml.nest("TagSet", |xml| {
                for (name, value) in &attributes.tags {
                    xml.nest("Tag", |xml| _ = xml.field("Key", name).field("Value", value));
                }
            });
            documents.push(("tagging", xml));
        }
        let has_run_out =
            attributes.retention.is_some_and(|retention| retention.until <= self.store.env().now());
        if changed.retention && !has_run_out {
            let mut xml = Xml::new("Retention");
            if let Some(retention) = attributes.retention {
                xml.field("Mode", lock::mode_name(retention.mode));
                xml.field("RetainUntilDate", iso_time(retention.until));
            }
            documents.push(("retention", xml));
        }
        if changed.legal_hold {
            let mut xml = Xml::new("LegalHold");
            xml.field("Status", lock::hold_name(attributes.legal_hold == Some(true)));
            documents.push(("legal-hold", xml));
        }
        documents
    }

    async fn attributes(&self, changed: Changed, remote_version: Option<&str>) -> Result<Outcome, Fault> {
        // A destination without versions holds only the newest.
        if remote_version.is_none() && !self.task.is_newest {
            return Ok(Outcome::Updated);
        }
        for (subresource, xml) in self.documents(changed) {
            let (mut headers, document) = (self.common_headers(), xml.finish());
            headers.set(
                "content-md5",
                BASE64_STANDARD.encode(Algorithm::Md5.digest(document.as_bytes()).digest),
            );
            if subresource == "retention" {
                // The source has allowed the change. The destination still asks for the right to bypass.
                headers.set("x-amz-bypass-governance-retention", true);
            }
            let mut query = vec![(subresource, String::new())];
            query.extend(remote_version.map(|version| ("versionId", version.to_owned())));
            let payload = Payload::Document(document.into());
            self.call(Request { method: Method::PUT, query: self.marked(query), headers, payload }).await?;
        }
        Ok(Outcome::Updated)
    }
}
