//! A bucket's default storage class and its Intelligent-Tiering configurations.

use std::ops::RangeInclusive;

use http::{HeaderMap, Method, StatusCode};
use nunatak_auth::RequestBody;
use nunatak_store::rules::Archiving;
use nunatak_store::{StorageClass, Tier};
use s3s::{Body, dto};
use serde::Deserialize;

use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::{Response, Xml, respond};
use crate::{documents, filters};

const MAX_CONFIGURATIONS: usize = 100;
const MAX_ID_BYTES: usize = 64;
const GET: &str = "s3:GetIntelligentTieringConfiguration";
const PUT: &str = "s3:PutIntelligentTieringConfiguration";
const ACCESS_TIERS: [(Tier, &str, RangeInclusive<i32>); 2] =
    [(Tier::Archive, "ARCHIVE_ACCESS", 90..=730), (Tier::DeepArchive, "DEEP_ARCHIVE_ACCESS", 180..=730)];

/// S3's name for one of Intelligent-Tiering's archive tiers.
pub fn access_tier(tier: Tier) -> Option<&'static str> {
    ACCESS_TIERS.into_iter().find_map(|(known, name, _)| (known == tier).then_some(name))
}

/// s3s does not model these two operations.
pub async fn default_class(call: &Call, body: &mut RequestBody) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Configuration {
        default_storage_class: String,
    }
    if call.method == Method::GET {
        let class = call.bucket_for("s3:GetBucketDefaultStorageClass")?.config.default_class;
        let mut xml = Xml::new("DefaultStorageClassConfiguration");
        xml.field("DefaultStorageClass", class.name());
        return Ok(xml.ok(HeaderMap::new()));
    }
    let bucket = call.bucket_for("s3:PutBucketDefaultStorageClass")?;
    let wanted: Configuration = documents::parse(call, body).await?;
    let class =
        StorageClass::parse(wanted.default_storage_class.trim()).filter(|class| class.can_be_default());
    let class =
        class.ok_or_else(|| Error::malformed_xml("the default class is STANDARD or INTELLIGENT_TIERING"))?;
    call.set::<()>(bucket, |config| config.default_class = class).await?;
    Ok(respond(StatusCode::OK, HeaderMap::new(), Body::empty()))
}

fn parse(wanted: dto::IntelligentTieringConfiguration) -> Result<Archiving> {
    let mut tiers: Vec<(Tier, u32)> = Vec::new();
    for dto::Tiering { access_tier, days } in wanted.tierings {
        let known = ACCESS_TIERS.into_iter().find(|(_, name, _)| *name == access_tier.as_str());
        let (tier, name, allowed) =
            known.ok_or_else(|| Error::malformed_xml("the access tier is unknown"))?;
        if !allowed.contains(&days) || tiers.iter().any(|(other, _)| *other == tier) {
            return Err(Error::argument(format!("{name} comes once, with {} to 730 days", allowed.start())));
        }
        tiers.push((tier, days.unsigned_abs()));
    }
    if tiers.is_empty() {
        return Err(Error::malformed_xml("a configuration needs a Tiering"));
    }
    let dto::IntelligentTieringFilter { and, prefix, tag } = wanted.filter.unwrap_or_default();
    let and = and.map(|and| dto::LifecycleRuleAndOperator {
        prefix: and.prefix,
        tags: and.tags,
        ..Default::default()
    });
    let filter = filters::parse(dto::LifecycleRuleFilter { and, prefix, tag, ..Default::default() })?;
    Ok(Archiving { is_enabled: filters::is_enabled(wanted.status.as_str())?, filter, tiers })
}

fn render(id: &str, archiving: &Archiving) -> dto::IntelligentTieringConfiguration {
    let dto::LifecycleRuleFilter { and, prefix, tag, .. } = filters::render(&archiving.filter);
    let and = and.map(|and| dto::IntelligentTieringAndOperator { prefix: and.prefix, tags: and.tags });
    let tiering = |(tier, days): &(Tier, u32)| dto::Tiering {
        access_tier: dto::IntelligentTieringAccessTier::from_static(access_tier(*tier).unwrap_or_default()),
        days: *days as i32,
    };
    let filter = dto::IntelligentTieringFilter { and, prefix, tag };
    dto::IntelligentTieringConfiguration {
        id: id.into(),
        status: dto::IntelligentTieringStatus::from_static(filters::status(archiving.is_enabled)),
        filter: Some(filter).filter(|filter| *filter != dto::IntelligentTieringFilter::default()),
        tierings: archiving.tiers.iter().map(tiering).collect(),
    }
}

fn no_such_configuration() -> Error {
    Error::new(404, "NoSuchConfiguration", "the bucket has no Intelligent-Tiering configuration with this id")
}

pub async fn get(
    call: &Call,
    _: dto::GetBucketIntelligentTieringConfigurationInput,
) -> Result<dto::GetBucketIntelligentTieringConfigurationOutput> {
    let id = call.parameter("id");
    let archiving = call.bucket_for(GET)?.config.archiving.get(id).ok_or_else(no_such_configuration)?;
    Ok(dto::GetBucketIntelligentTieringConfigurationOutput {
        intelligent_tiering_configuration: Some(render(id, archiving)),
    })
}

/// All of them fit one page.
pub async fn list(
    call: &Call,
    _: dto::ListBucketIntelligentTieringConfigurationsInput,
) -> Result<dto::ListBucketIntelligentTieringConfigurationsOutput> {
    let all = &call.bucket_for(GET)?.config.archiving;
    if !call.parameter("continuation-token").is_empty() {
        return Err(Error::argument("the continuation token is not valid"));
    }
    Ok(dto::ListBucketIntelligentTieringConfigurationsOutput {
        intelligent_tiering_configuration_list: Some(all.iter().map(|(id, one)| render(id, one)).collect()),
        is_truncated: Some(false),
        ..Default::default()
    })
}

pub async fn put(
    call: &Call,
    input: dto::PutBucketIntelligentTieringConfigurationInput,
) -> Result<dto::PutBucketIntelligentTieringConfigurationOutput> {
    let (bucket, id) = (call.bucket_for(PUT)?, call.parameter("id"));
    if id != input.intelligent_tiering_configuration.id || !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(Error::argument("the Id has 1 to 64 bytes, and equals the id parameter"));
    }
    let archiving = parse(input.intelligent_tiering_configuration)?;
    call.configure(bucket, |config| {
        config.archiving.insert(id.into(), archiving.clone());
        if config.archiving.len() > MAX_CONFIGURATIONS {
            return Err(Error::new(400, "TooManyConfigurations", "a bucket has at most 100 configurations"));
        }
        Ok(())
    })
    .await
}

pub async fn delete(
    call: &Call,
    _: dto::DeleteBucketIntelligentTieringConfigurationInput,
) -> Result<dto::DeleteBucketIntelligentTieringConfigurationOutput> {
    let (bucket, id) = (call.bucket_for(PUT)?, call.parameter("id"));
    call.configure(bucket, |config| config.archiving.remove(id).map(drop).ok_or_else(no_such_configuration))
        .await
}
