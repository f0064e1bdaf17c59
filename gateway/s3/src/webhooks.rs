//! Delivering queued events to webhooks: at least once, oldest first.
//!
//! An event that a webhook refuses moves to a second queue, where it is tried again without holding up the rest.

use std::error::Error;
use std::time::Duration;

use futures::future::{join, join_all};
use nunatak_auth::canonical_id;
use nunatak_meta::{Millis, iso_time};
use nunatak_store::{QueuedEvent, Store};
use serde_json::{Value, json};

use crate::S3Front;
use crate::front::Shared;

const BATCH: usize = 100;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(400);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Beyond this, a queue loses its oldest events. Writes never wait for a webhook.
const MAX_QUEUED_EVENTS: usize = 1_000_000;
const TRIM_EVERY: Duration = Duration::from_secs(60);
/// An event that is still refused at this age is dropped.
const LONGEST_REFUSAL: Millis = 4 * 86_400_000;

type Failure = Box<dyn Error + Send + Sync>;

pub struct Webhook {
    pub name: String,
    pub url: reqwest::Url,
    /// Sent as a bearer token.
    pub token: Option<String>,
}

impl S3Front {
    /// Delivers events until the future is dropped.
    pub async fn deliver_events(&self) {
        let (shared, duties, mut deliveries) = (&*self.shared, self.shared.store.duties(), Vec::new());
        for webhook in &shared.settings.webhooks {
            deliveries.push(
                duties.clone().run(format!("webhook {}", webhook.name), move || serve(shared, webhook)),
            );
        }
        join(join_all(deliveries), duties.run("event queues", || trim(&shared.store))).await;
    }
}

/// Rules may also name a webhook that the settings no longer have.
async fn trim(store: &Store) {
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        match store.trim_events(MAX_QUEUED_EVENTS).await {
            Ok(trimmed) => {
                for (queue, count) in trimmed {
                    tracing::error!(
                        queue,
                        count,
                        "a webhook's queue was full, and its oldest events were dropped"
                    );
                }
            }
            Err(error) => tracing::warn!(%error, "the queues of events were not measured"),
        }
    }
}

async fn serve(shared: &Shared, webhook: &Webhook) {
    // Events go only where the administrator said, so redirects are not followed.
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(REQUEST_TIMEOUT)
        .build();
    let Ok(client) =
        client.inspect_err(|error| tracing::error!(webhook.name, %error, "events cannot be delivered"))
    else {
        return;
    };
    // No webhook has a slash in its name.
    let courier = Courier { shared, webhook, client, aside: format!("{}/refused", webhook.name) };
    join(courier.work_off(&webhook.name), courier.work_off(&courier.aside)).await;
}

/// Whether a status says that the webhook takes no event now, and not that it objects to this one.
fn is_outage(status: u16) -> bool {
    matches!(status, 300..=399 | 401 | 403..=405 | 408 | 429 | 502..=504)
}

struct Courier<'a> {
    shared: &'a Shared,
    webhook: &'a Webhook,
    client: reqwest::Client,
    /// The queue of refused events.
    aside: String,
}

impl Courier<'_> {
    async fn work_off(&self, queue: &str) {
        let (mut queued, mut pause) = (self.shared.store.watch_events(), FIRST_PAUSE);
        loop {
            queued.mark_unchanged();
            match Box::pin(self.deliver_batch(queue)).await {
                Ok(0) if queue == self.aside => tokio::time::sleep(POLL).await,
                Ok(0) => _ = tokio::time::timeout(POLL, queued.changed()).await,
                Ok(_) => pause = FIRST_PAUSE,
                Err(error) => {
                    tracing::warn!(queue, %error, ?pause, "an event was not delivered and will be sent again");
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    async fn post(&self, event: &QueuedEvent) -> Result<u16, Failure> {
        let body = message(&self.shared.settings.region, event);
        let mut request = self.client.post(self.webhook.url.clone()).json(&body);
        if let Some(token) = &self.webhook.token {
            request = request.bearer_auth(token);
        }
        // A URL can hold a secret, so it stays out of the error.
        let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
        if is_outage(status.as_u16()) {
            return Err(format!("the webhook answered {status}").into());
        }
        Ok(status.as_u16())
    }

    /// Returns how many events left the head of the queue.
    async fn deliver_batch(&self, queue: &str) -> Result<usize, Failure> {
        let (store, is_aside) = (&self.shared.store, queue == self.aside);
        let (mut done, mut refused, mut failure) = (Vec::new(), Vec::new(), None);
        for queued in store.queued_events(queue, BATCH).await? {
            match self.post(&queued).await {
                Ok(200..=299) => done.push(queued),
                Ok(status) if is_aside && store.env().now() - queued.event.time > LONGEST_REFUSAL => {
                    let (bucket, key) = (&queued.event.bucket, &queued.event.key);
                    tracing::error!(queue, status, %bucket, ?key, "an event was refused for four days, and is dropped");
                    done.push(queued);
                }
                Ok(_) => refused.push(queued),
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        store.settle_events(&done, &refused, &self.aside).await?;
        match failure {
            Some(failure) => Err(failure),
            None if is_aside && done.is_empty() && !refused.is_empty() => {
                Err(format!("the webhook refused {} events again", refused.len()).into())
            }
            None => Ok(done.len() + refused.len()),
        }
    }
}

fn message(region: &str, QueuedEvent { event, sequencer, .. }: &QueuedEvent) -> Value {
    let key = form_urlencoded::byte_serialize(event.key.as_bytes()).collect::<String>().replace("%2F", "/");
    let mut object = json!({ "key": key, "sequencer": format!("{sequencer:016X}") });
    if let Some((size, etag)) = &event.content {
        object["size"] = json!(size);
        object["eTag"] = json!(etag);
    }
    if let Some(version) = &event.version_id {
        object["versionId"] = json!(version);
    }
    json!({ "Records": [{
        "eventVersion": "2.1",
        "eventSource": "aws:s3",
        "awsRegion": region,
        "eventTime": iso_time(event.time),
        "eventName": event.name,
        "userIdentity": { "principalId": event.origin.principal },
        "requestParameters": { "sourceIPAddress": event.origin.address },
        "responseElements": { "x-amz-request-id": event.origin.request_id },
        "s3": {
            "s3SchemaVersion": "1.0",
            "configurationId": event.rule_id,
            "bucket": {
                "name": event.bucket,
                "ownerIdentity": { "principalId": canonical_id(&event.bucket_owner) },
                "arn": format!("arn:aws:s3:::{}", event.bucket),
            },
            "object": object,
        },
    }] })
}
