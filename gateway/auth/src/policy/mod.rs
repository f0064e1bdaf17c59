//! IAM's policy language: parsing a document and judging one request by it.
//!
//! Nothing here reads a clock or a store. Combining the verdicts of several policies is the caller's job.

mod condition;
mod json;
mod operand;
mod pattern;
mod principal;
mod statement;
#[cfg(test)]
mod tests;

use json::Json;
use pattern::Version;
use statement::Statement;

/// S3's limit for a bucket policy. It also bounds the work of one evaluation.
const MAX_POLICY_BYTES: usize = 20 * 1024;

/// Why a document was refused, in words for its author.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub String);

type Result<T> = std::result::Result<T, PolicyError>;

fn refuse<T>(cause: impl Into<String>) -> Result<T> {
    Err(PolicyError(cause.into()))
}

/// What a policy is attached to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A user or a session. Its statements name no principal.
    Identity,
    /// A bucket or the like. Each statement names its principals.
    Resource,
}

/// The facts about a request that conditions and variables ask for.
pub trait Context: Sync {
    /// The values of `key`, or `None` if the request has none.
    ///
    /// The key is in lower case up to its first `/`; a tag name after that keeps its case. Dates are
    /// RFC 3339 or seconds since the epoch, and binary values are base64.
    fn values(&self, key: &str) -> Option<Vec<String>>;
}

/// One action on one resource by one caller.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub action: &'a str,
    pub resource: &'a str,
    /// `None` for an anonymous caller.
    pub account: Option<&'a str>,
    /// The caller's own ARNs. Only an account's root has `arn:aws:iam::ID:root` among them.
    pub arns: &'a [String],
    /// The canonical id of the caller's account.
    pub canonical_id: Option<&'a str>,
    pub context: &'a dyn Context,
}

/// What a policy says to a query. A greater verdict overrides a lesser one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No statement applies.
    Silent,
    /// Allowed to the caller's account, which has yet to pass the right on to the caller.
    AllowAccount,
    /// Allowed to everyone, or to the caller itself.
    Allow,
    Deny,
}

/// A parsed and validated policy document.
#[derive(Debug, Clone)]
pub struct Policy {
    statements: Vec<Statement>,
}

impl Policy {
    /// Refuses whatever it could not obey, since ignoring part of a policy may widen access.
    pub fn parse(text: &str, kind: Kind) -> Result<Policy> {
        if text.len() > MAX_POLICY_BYTES {
            return refuse(format!("the policy has {} bytes; the limit is {MAX_POLICY_BYTES}", text.len()));
        }
        let text = text.trim_start_matches(|c: char| c == '\u{feff}' || c.is_whitespace());
        let mut document = Json::parse(text)?.into_object("a policy")?;
        json::check_elements(&document, &["Version", "Id", "Statement"])?;
        if let Some(id) = document.remove("Id") {
            id.into_string("Id")?;
        }
        let version = document.remove("Version").map(|value| value.into_string("Version")).transpose()?;
        let version = match version.as_deref() {
            Some("2012-10-17") => Version::WithVariables,
            Some("2008-10-17") | None => Version::Plain,
            Some(other) => return refuse(format!("unknown Version {other:?}; use \"2012-10-17\"")),
        };
        let listed = document.remove("Statement").map(Json::into_list).unwrap_or_default();
        if listed.is_empty() {
            return refuse("the policy has no Statement");
        }
        let statements = listed.into_iter().enumerate().map(|(index, each)| {
            Statement::parse(each, kind, version).map_err(|cause| in_statement(index, &cause))
        });
        Ok(Policy { statements: statements.collect::<Result<_>>()? })
    }

    /// Checks that every action is S3's, and that every resource can match `bucket` or an object in it.
    pub fn check_for_bucket(&self, bucket: &str) -> Result<()> {
        self.statements.iter().enumerate().try_for_each(|(index, each)| {
            each.check_for_bucket(bucket).map_err(|cause| in_statement(index, &cause))
        })
    }

    /// Whether a statement allows something to everyone, with no condition that confines it to fixed
    /// principals, sources or networks. A Deny elsewhere does not make such a policy private.
    pub fn is_public(&self) -> bool {
        self.statements.iter().any(Statement::is_public)
    }

    /// The greatest verdict of any statement.
    pub fn evaluate(&self, query: &Query<'_>) -> Verdict {
        self.statements.iter().map(|each| each.evaluate(query)).max().unwrap_or(Verdict::Silent)
    }
}

fn in_statement(index: usize, cause: &PolicyError) -> PolicyError {
    PolicyError(format!("statement {}: {cause}", index + 1))
}

/// A condition key or a variable's name, as a [`Context`] receives it.
fn context_key(name: &str) -> String {
    match name.split_once('/') {
        Some((key, tag)) => format!("{}/{tag}", key.to_ascii_lowercase()),
        None => name.to_ascii_lowercase(),
    }
}
