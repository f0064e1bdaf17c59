//! Tags on buckets and objects.

use std::collections::BTreeMap;

use nunatak_store::Update;
use s3s::dto::*;

use crate::access::{ObjectAction, Subject};
use crate::bucket_settings::missing;
use crate::call::{Call, shown_version};
use crate::error::{Error, Result};

pub const MAX_OBJECT_TAGS: usize = 10;
const MAX_BUCKET_TAGS: usize = 50;

type Tags = BTreeMap<String, String>;

pub fn validate(pairs: impl Iterator<Item = (String, String)>, most: usize) -> Result<Tags> {
    let invalid = |cause: String| Error::new(400, "InvalidTag", cause);
    let mut tags = Tags::new();
    for (key, value) in pairs {
        if !(1..=128).contains(&key.encode_utf16().count()) || value.encode_utf16().count() > 256 {
            return Err(invalid("a tag's key has 1 to 128 characters, and its value at most 256".into()));
        }
        if key.starts_with("aws:") || tags.contains_key(&key) {
            return Err(invalid(format!("the tag key {key} is reserved or repeated")));
        }
        tags.insert(key, value);
        if tags.len() > most {
            return Err(invalid(format!("there are more than {most} tags")));
        }
    }
    Ok(tags)
}

pub fn from_header(call: &Call) -> Result<Tags> {
    validate(
        form_urlencoded::parse(call.header("x-amz-tagging").unwrap_or_default().as_bytes()).into_owned(),
        MAX_OBJECT_TAGS,
    )
}

/// The tags in a CreateBucket document, which s3s does not know and skips.
pub fn of_new_bucket(document: &[u8]) -> Result<Tags> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Pair {
        key: String,
        #[serde(default)]
        value: String,
    }
    #[derive(Default, serde::Deserialize)]
    struct List {
        #[serde(default, rename = "Tag")]
        pairs: Vec<Pair>,
    }
    #[derive(serde::Deserialize)]
    struct Configuration {
        #[serde(default, rename = "Tags")]
        tags: List,
    }
    if document.is_empty() {
        return Ok(Tags::new());
    }
    let root: Configuration =
        quick_xml::de::from_reader(document).map_err(|error| Error::malformed_xml(error.to_string()))?;
    validate(root.tags.pairs.into_iter().map(|tag| (tag.key, tag.value)), MAX_BUCKET_TAGS)
}

pub fn pairs(tagging: Tagging) -> impl Iterator<Item = (String, String)> {
    tagging.tag_set.into_iter().map(|tag| (tag.key.unwrap_or_default(), tag.value.unwrap_or_default()))
}

pub fn render(tags: Tags) -> Vec<Tag> {
    tags.into_iter().map(|(key, value)| Tag { key: Some(key), value: Some(value) }).collect()
}

pub async fn get_of_bucket(call: &Call, _: GetBucketTaggingInput) -> Result<GetBucketTaggingOutput> {
    let tags = call.bucket_for("s3:GetBucketTagging")?.config.tags.clone();
    if tags.is_empty() {
        Err(missing("NoSuchTagSet", "tags"))
    } else {
        Ok(GetBucketTaggingOutput { tag_set: render(tags) })
    }
}

pub async fn put_of_bucket(call: &Call, input: PutBucketTaggingInput) -> Result<PutBucketTaggingOutput> {
    let (bucket, tags) =
        (call.bucket_for("s3:PutBucketTagging")?, validate(pairs(input.tagging), MAX_BUCKET_TAGS)?);
    call.set(bucket, |config| config.tags = tags.clone()).await
}

pub async fn delete_of_bucket(call: &Call, _: DeleteBucketTaggingInput) -> Result<DeleteBucketTaggingOutput> {
    call.set(call.bucket_for("s3:PutBucketTagging")?, |config| config.tags.clear()).await
}

pub async fn get_of_object(call: &Call, _: GetObjectTaggingInput) -> Result<GetObjectTaggingOutput> {
    let object = call.object_for(ObjectAction("s3:GetObjectTagging", "s3:GetObjectVersionTagging")).await?;
    let version_id = shown_version(call.bucket()?, object.summary.version_id());
    Ok(GetObjectTaggingOutput { tag_set: render(object.detail.attributes.tags), version_id })
}

pub async fn put_of_object(call: &Call, input: PutObjectTaggingInput) -> Result<PutObjectTaggingOutput> {
    let tags = validate(pairs(input.tagging), MAX_OBJECT_TAGS)?;
    let subject = Subject {
        version: call.version()?,
        request_tags: Some(&tags),
        ..Subject::new(call.bucket()?, &call.key)
    };
    let object =
        call.find(ObjectAction("s3:PutObjectTagging", "s3:PutObjectVersionTagging"), subject).await?;
    Ok(PutObjectTaggingOutput { version_id: call.update(&object, Update::SetTags(tags)).await? })
}

pub async fn delete_of_object(call: &Call, _: DeleteObjectTaggingInput) -> Result<DeleteObjectTaggingOutput> {
    let object =
        call.object_for(ObjectAction("s3:DeleteObjectTagging", "s3:DeleteObjectVersionTagging")).await?;
    Ok(DeleteObjectTaggingOutput { version_id: call.update(&object, Update::DeleteTags).await? })
}
