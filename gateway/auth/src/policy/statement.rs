//! One statement: its elements, and when it applies.

use super::condition::Condition;
use super::json::{Json, Object, check_elements};
use super::pattern::{Pattern, Style, Version};
use super::principal::Principals;
use super::{Context, Kind, Query, Result, Verdict, refuse};

const ELEMENTS: &[&str] = &[
    "Sid",
    "Effect",
    "Principal",
    "NotPrincipal",
    "Action",
    "NotAction",
    "Resource",
    "NotResource",
    "Condition",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    Allow,
    Deny,
}

#[derive(Debug, Clone)]
enum Subject {
    /// Whoever the identity policy is attached to.
    Holder,
    Only(Principals),
    AllBut(Principals),
}

/// Actions or resources: those listed or, when negated, all others.
#[derive(Debug, Clone)]
struct Selection {
    patterns: Vec<Pattern>,
    negated: bool,
}

impl Selection {
    fn take(elements: &mut Object, name: &str, parse: impl Fn(&str) -> Result<Pattern>) -> Result<Selection> {
        let Some((value, negated)) = take_either(elements, name)? else {
            return refuse(format!("{name} or Not{name} is missing"));
        };
        let texts = value.into_strings(name)?;
        let patterns = texts.iter().map(String::as_str).map(parse).collect::<Result<Vec<_>>>()?;
        Ok(Selection { patterns, negated })
    }

    fn includes(&self, text: &str, context: &dyn Context) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(text, context)) != self.negated
    }
}

#[derive(Debug, Clone)]
pub(super) struct Statement {
    effect: Effect,
    subject: Subject,
    actions: Selection,
    resources: Selection,
    conditions: Vec<Condition>,
}

impl Statement {
    pub(super) fn parse(value: Json, kind: Kind, version: Version) -> Result<Statement> {
        let mut elements = value.into_object("a statement")?;
        check_elements(&elements, ELEMENTS)?;
        if let Some(sid) = elements.remove("Sid") {
            sid.into_string("Sid")?;
        }
        let effect = elements.remove("Effect").map(|value| value.into_string("Effect")).transpose()?;
        let effect = match effect.as_deref() {
            Some("Allow") => Effect::Allow,
            Some("Deny") => Effect::Deny,
            Some(other) => return refuse(format!("unknown Effect {other:?}; use \"Allow\" or \"Deny\"")),
            None => return refuse("Effect is missing"),
        };
        let subject = match (kind, take_either(&mut elements, "Principal")?) {
            (Kind::Identity, None) => Subject::Holder,
            (Kind::Identity, Some(_)) => return refuse("an identity policy cannot name a Principal"),
            (Kind::Resource, None) => return refuse("Principal is missing"),
            (Kind::Resource, Some((value, false))) => Subject::Only(Principals::parse(value)?),
            (Kind::Resource, Some((value, true))) => match effect {
                Effect::Allow => return refuse("NotPrincipal cannot be used with Allow"),
                Effect::Deny => Subject::AllBut(Principals::parse(value)?),
            },
        };
        let actions = Selection::take(&mut elements, "Action", parse_action)?;
        let resources = Selection::take(&mut elements, "Resource", |text| parse_resource(text, version))?;
        let conditions = match elements.remove("Condition") {
            Some(block) => Condition::parse_block(block, version)?,
            None => Vec::new(),
        };
        Ok(Statement { effect, subject, actions, resources, conditions })
    }

    pub(super) fn evaluate(&self, query: &Query<'_>) -> Verdict {
        let reach = match &self.subject {
            Subject::Holder => Verdict::Allow,
            Subject::Only(principals) if principals.names_caller(query) => Verdict::Allow,
            Subject::Only(principals) if principals.names_account(query) => Verdict::AllowAccount,
            Subject::AllBut(principals) if !principals.exempts(query) => Verdict::Allow,
            _ => return Verdict::Silent,
        };
        // Conditions come last, as their keys may be costly to look up.
        let applies = self.actions.includes(query.action, query.context)
            && self.resources.includes(query.resource, query.context)
            && self.conditions.iter().all(|condition| condition.holds(query.context));
        match self.effect {
            _ if !applies => Verdict::Silent,
            Effect::Allow => reach,
            Effect::Deny => Verdict::Deny,
        }
    }

    pub(super) fn check_for_bucket(&self, bucket: &str) -> Result<()> {
        let mut actions = self.actions.patterns.iter().map(Pattern::source);
        if let Some(action) =
            actions.find(|each| *each != "*" && !each.to_ascii_lowercase().starts_with("s3:"))
        {
            return refuse(format!("{action:?} is not an action of S3"));
        }
        match self.resources.patterns.iter().find(|each| !each.can_match_bucket(bucket)) {
            Some(resource) => refuse(format!("{:?} is outside the bucket {bucket}", resource.source())),
            None => Ok(()),
        }
    }

    pub(super) fn is_public(&self) -> bool {
        self.effect == Effect::Allow
            && matches!(&self.subject, Subject::Only(principals) if principals.is_everyone())
            && !self.conditions.iter().any(Condition::confines)
    }
}

/// Takes `name` or its `Not` form, with true for the latter.
fn take_either(elements: &mut Object, name: &str) -> Result<Option<(Json, bool)>> {
    match (elements.remove(name), elements.remove(&format!("Not{name}"))) {
        (Some(_), Some(_)) => refuse(format!("{name} and Not{name} cannot be used together")),
        (Some(value), None) => Ok(Some((value, false))),
        (None, negated) => Ok(negated.map(|value| (value, true))),
    }
}

fn parse_action(text: &str) -> Result<Pattern> {
    let is_word = |word: &str, others: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    match text.split_once(':') {
        Some((service, name)) if is_word(service, "-") && is_word(name, "-_*?") => {}
        None if text == "*" => {}
        _ => return refuse(format!("invalid action {text:?}: use \"service:Name\" or \"*\"")),
    }
    Pattern::parse(text, Style::LikeIgnoreCase, Version::Plain)
}

fn parse_resource(text: &str, version: Version) -> Result<Pattern> {
    if text != "*" && !text.starts_with("arn:") {
        return refuse(format!("invalid resource {text:?}: use an ARN or \"*\""));
    }
    Pattern::parse(text, Style::Arn, version)
}
