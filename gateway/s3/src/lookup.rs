//! The checks of GetObject, for a route outside S3 that shows what an object holds.

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use nunatak_auth::{Caller, Query};
use nunatak_store::{Object, StoreError};

use crate::access::GET_OBJECT;
use crate::call::Call;
use crate::error::Result;
use crate::{S3Front, encryption};

impl S3Front {
    /// The object, if GetObject would give it to `caller`. Otherwise that refusal's status and message.
    pub async fn readable(
        &self,
        caller: &Caller,
        bucket: &str,
        key: &str,
        version: Option<&str>,
    ) -> Result<Object, (StatusCode, String)> {
        let parameters = version.map(|version| ("versionId".to_owned(), version.to_owned()));
        let call = Call {
            shared: self.shared.clone(),
            caller: caller.clone(),
            method: Method::GET,
            headers: HeaderMap::new(),
            query: Query(parameters.into_iter().collect()),
            bucket_name: bucket.into(),
            bucket: None,
            key: key.into(),
            request_id: String::new(),
            is_chunked: false,
            is_virtual_host: false,
            signing: None,
            table_encryption: None,
            document: Bytes::new(),
        };
        Box::pin(find(call)).await.map_err(|error| (error.status, error.message))
    }
}

async fn find(mut call: Call) -> Result<Object> {
    let bucket = call.store().bucket(&call.bucket_name).await?;
    call.bucket = Some(bucket);
    let call = call.in_folder_of(&call.key).await?;
    let object = call.object_for(GET_OBJECT).await?;
    encryption::open_key(&call, object.detail.encryption.as_ref(), encryption::CUSTOMER).await?;
    if object.summary.storage().is_archived() {
        return Err(StoreError::Archived.into());
    }
    call.store().note_read(call.bucket()?, &call.key, &object);
    Ok(object)
}
