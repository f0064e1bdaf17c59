//! A bucket's notification rules. They can name only the webhooks that the server's settings define.

use nunatak_store::EventKind;
use nunatak_store::config::{NotificationRule, TargetKind};
use s3s::dto::*;

use crate::call::Call;
use crate::error::{Error, Result};

const MAX_RULES: usize = 100;
const MAX_RULE_BYTES: usize = 4096;

fn filter(rule: &NotificationRule) -> Option<NotificationConfigurationFilter> {
    let named =
        [("prefix", &rule.prefix), ("suffix", &rule.suffix)].into_iter().filter(|(_, value)| value.is_some());
    let rules: Vec<_> = named
        .map(|(name, value)| FilterRule {
            name: Some(FilterRuleName::from_static(name)),
            value: value.clone(),
        })
        .collect();
    (!rules.is_empty())
        .then_some(NotificationConfigurationFilter { key: Some(S3KeyFilter { filter_rules: Some(rules) }) })
}

pub async fn get(
    call: &Call,
    _: GetBucketNotificationConfigurationInput,
) -> Result<GetBucketNotificationConfigurationOutput> {
    let mut output = GetBucketNotificationConfigurationOutput::default();
    for rule in &call.bucket_for("s3:GetBucketNotification")?.config.notifications {
        let (id, arn, filter) = (Some(rule.id.clone()), rule.arn.clone(), filter(rule));
        let events = rule.events.iter().cloned().map(Event::from).collect();
        match rule.kind {
            TargetKind::Queue => {
                output.queue_configurations.get_or_insert_default().push(QueueConfiguration {
                    id,
                    events,
                    filter,
                    queue_arn: arn,
                });
            }
            TargetKind::Topic => {
                output.topic_configurations.get_or_insert_default().push(TopicConfiguration {
                    id,
                    events,
                    filter,
                    topic_arn: arn,
                });
            }
            TargetKind::Function => {
                let function = LambdaFunctionConfiguration { id, events, filter, lambda_function_arn: arn };
                output.lambda_function_configurations.get_or_insert_default().push(function);
            }
        }
    }
    Ok(output)
}

type Requested = (TargetKind, String, Option<String>, Vec<Event>, Option<NotificationConfigurationFilter>);

fn parse(call: &Call, (kind, arn, id, events, filter): Requested) -> Result<NotificationRule> {
    let id = id.filter(|id| !id.is_empty()).unwrap_or_else(|| hex::encode(call.store().env().random::<12>()));
    let events = events.into_iter().map(String::from).collect();
    let mut rule = NotificationRule { id, kind, arn, events, prefix: None, suffix: None };
    for FilterRule { name, value } in filter.and_then(|filter| filter.key?.filter_rules).unwrap_or_default() {
        match name.map(|name| name.as_str().to_ascii_lowercase()).as_deref() {
            Some("prefix") if rule.prefix.is_none() => rule.prefix = value,
            Some("suffix") if rule.suffix.is_none() => rule.suffix = value,
            _ => {
                return Err(Error::argument(
                    "a filter has at most one prefix and one suffix, and nothing else",
                ));
            }
        }
    }
    if !rule.arn.starts_with("arn:")
        || call.shared.settings.webhooks.iter().all(|webhook| webhook.name != rule.target())
    {
        return Err(Error::argument(format!(
            "{} does not end in the name of a configured webhook",
            rule.arn
        )));
    }
    for event in &rule.events {
        let alone = NotificationRule { events: vec![event.clone()], ..rule.clone() };
        if !event.starts_with("s3:") || !EventKind::ALL.iter().any(|kind| alone.covers(kind.name())) {
            return Err(Error::argument(format!("the event {event} is not supported")));
        }
    }
    Ok(rule)
}

pub async fn put(
    call: &Call,
    input: PutBucketNotificationConfigurationInput,
) -> Result<PutBucketNotificationConfigurationOutput> {
    let (bucket, wanted) = (call.bucket_for("s3:PutBucketNotification")?, input.notification_configuration);
    if wanted.event_bridge_configuration.is_some() {
        return Err(Error::not_implemented("EventBridge"));
    }
    let queues = wanted.queue_configurations.into_iter().flatten();
    let topics = wanted.topic_configurations.into_iter().flatten();
    let functions = wanted.lambda_function_configurations.into_iter().flatten();
    let requested: Vec<Requested> =
        queues
            .map(|rule| (TargetKind::Queue, rule.queue_arn, rule.id, rule.events, rule.filter))
            .chain(topics.map(|rule| (TargetKind::Topic, rule.topic_arn, rule.id, rule.events, rule.filter)))
            .chain(functions.map(|rule| {
                (TargetKind::Function, rule.lambda_function_arn, rule.id, rule.events, rule.filter)
            }))
            .collect();
    let is_too_large = |rule: &Requested| format!("{rule:?}").len() > MAX_RULE_BYTES;
    if requested.len() > MAX_RULES || requested.iter().any(is_too_large) {
        return Err(Error::argument("a bucket has at most 100 notification rules of 4 KB each"));
    }
    let rules = requested.into_iter().map(|rule| parse(call, rule)).collect::<Result<Vec<_>>>()?;
    call.set(bucket, |config| config.notifications = rules.clone()).await
}
