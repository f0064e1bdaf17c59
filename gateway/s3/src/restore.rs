//! RestoreObject, and how responses show an object's class and restore.

use http::{HeaderMap, StatusCode};
use nunatak_auth::RequestBody;
use nunatak_meta::iso_time;
use nunatak_store::{Restore, Storage, StorageClass, Tier};
use s3s::Body;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::access::ObjectAction;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::{Response, SetHeader, Xml, http_time, respond};
use crate::{documents, tiering};

const MAX_DAYS: i64 = 36_500;
const RESTORE: ObjectAction = ObjectAction("s3:RestoreObject", "s3:RestoreObject");

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    days: Option<i64>,
    tier: Option<String>,
    glacier_job_parameters: Option<JobParameters>,
    #[serde(rename = "Type")]
    kind: Option<IgnoredAny>,
    select_parameters: Option<IgnoredAny>,
    output_location: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct JobParameters {
    tier: String,
}

impl Request {
    fn days(self) -> Result<Option<u32>> {
        if self.kind.is_some() || self.select_parameters.is_some() || self.output_location.is_some() {
            return Err(Error::not_implemented("a select request"));
        }
        let mut speeds = self.tier.into_iter().chain(self.glacier_job_parameters.map(|job| job.tier));
        if speeds.any(|speed| !["Expedited", "Standard", "Bulk"].contains(&speed.as_str())) {
            return Err(Error::malformed_xml("the tier is Expedited, Standard or Bulk"));
        }
        match self.days {
            Some(days) if !(1..=MAX_DAYS).contains(&days) => Err(Error::argument("Days is from 1 to 36500")),
            days => Ok(days.map(|days| days as u32)),
        }
    }
}

pub async fn object(call: &Call, body: &mut RequestBody) -> Result<Response> {
    let (bucket, object) = (call.bucket()?, call.object_for(RESTORE).await?);
    let days = documents::parse::<Request>(call, body).await?.days()?;
    let has_started = call.store().restore(bucket, &call.key, &object.summary, days, &call.origin()).await?;
    Ok(respond(
        if has_started { StatusCode::ACCEPTED } else { StatusCode::OK },
        HeaderMap::new(),
        Body::empty(),
    ))
}

pub fn describe(headers: &mut HeaderMap, storage: Storage) {
    if storage.class != StorageClass::Standard {
        headers.set("x-amz-storage-class", storage.class.name());
    }
    if storage.home() != Tier::Hot {
        headers.set("x-nunatak-tier", storage.home().name());
    }
    if storage.class == StorageClass::IntelligentTiering
        && let Some(status) = tiering::access_tier(storage.tier)
    {
        headers.set("x-amz-archive-status", status);
    }
    match storage.restore {
        Some(Restore::Ongoing { .. }) => headers.set("x-amz-restore", "ongoing-request=\"true\""),
        Some(Restore::Done { until }) => {
            let until = http_time(until);
            headers.set("x-amz-restore", format_args!("ongoing-request=\"false\", expiry-date=\"{until}\""));
        }
        None => {}
    }
}

impl Xml {
    pub fn restore_status(&mut self, restore: Restore) -> &mut Self {
        let until = match restore {
            Restore::Ongoing { .. } => None,
            Restore::Done { until } => Some(iso_time(until)),
        };
        self.nest("RestoreStatus", |xml| {
            xml.field("IsRestoreInProgress", until.is_none()).optional("RestoreExpiryDate", until);
        })
    }
}
