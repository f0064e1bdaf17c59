//! Whom a statement of a resource policy is about.

use super::json::Json;
use super::pattern::ARN_FIELDS;
use super::{Query, Result, refuse};

const ACCOUNT_ID_DIGITS: usize = 12;

#[derive(Debug, Clone, Default)]
pub(super) struct Principals {
    everyone: bool,
    accounts: Vec<String>,
    canonical_ids: Vec<String>,
    /// ARNs, and the names of services and identity providers.
    names: Vec<String>,
}

impl Principals {
    pub(super) fn parse(value: Json) -> Result<Principals> {
        let mut principals = Principals::default();
        let by_type = match value {
            Json::String(text) if text == "*" => return Ok(Principals { everyone: true, ..principals }),
            Json::Object(object) if !object.is_empty() => object,
            _ => return refuse("a principal must be \"*\" or an object such as {\"AWS\": \"ARN\"}"),
        };
        for (kind, names) in by_type {
            for name in names.into_strings("Principal")? {
                principals.add(&kind, name)?;
            }
        }
        Ok(principals)
    }

    fn add(&mut self, kind: &str, name: String) -> Result<()> {
        match kind {
            "AWS" if name == "*" => self.everyone = true,
            _ if name.is_empty() || name.contains(['*', '?']) => {
                return refuse(format!(
                    "invalid principal {name:?}: it must be a whole name, without wildcards"
                ));
            }
            "AWS" if name.len() == ACCOUNT_ID_DIGITS && name.bytes().all(|byte| byte.is_ascii_digit()) => {
                self.accounts.push(name);
            }
            "AWS" => {
                let Some((account, resource)) = split_arn(&name) else {
                    return refuse(format!(
                        "invalid principal {name:?}: use an account id or an IAM or STS ARN"
                    ));
                };
                if resource == "root" {
                    self.accounts.push(account.to_owned());
                }
                self.names.push(name);
            }
            "CanonicalUser" => self.canonical_ids.push(name),
            "Service" | "Federated" => self.names.push(name),
            _ => return refuse(format!("unknown type of principal {kind:?}")),
        }
        Ok(())
    }

    pub(super) fn is_everyone(&self) -> bool {
        self.everyone
    }

    pub(super) fn names_caller(&self, query: &Query<'_>) -> bool {
        self.everyone || query.arns.iter().any(|arn| self.names.contains(arn))
    }

    pub(super) fn names_account(&self, query: &Query<'_>) -> bool {
        query.account.is_some_and(|account| {
            self.accounts.iter().any(|each| each == account)
                || self.canonical_ids.iter().any(|each| Some(each.as_str()) == query.canonical_id)
        })
    }

    /// Whether a NotPrincipal spares the caller. Listing an account spares its root, and none of its users.
    pub(super) fn exempts(&self, query: &Query<'_>) -> bool {
        let is_root = || query.arns.iter().any(|arn| matches!(split_arn(arn), Some((_, "root"))));
        self.names_caller(query) || (self.names_account(query) && is_root())
    }
}

/// The account and the resource of a principal's ARN.
fn split_arn(arn: &str) -> Option<(&str, &str)> {
    let fields: Vec<&str> = arn.splitn(ARN_FIELDS, ':').collect();
    let &["arn", "aws", "iam" | "sts", "", account, resource] = fields.as_slice() else {
        return None;
    };
    (!account.is_empty() && (resource == "root" || resource.contains('/'))).then_some((account, resource))
}
