//! The other sites that an administrator has named. Replication goes to these and nowhere else.

use crate::{Access, Caller, KeyPair, Result};

#[derive(Clone)]
pub struct Remote {
    pub name: String,
    /// Without a trailing slash.
    pub url: String,
    pub region: String,
    pub keys: KeyPair,
}

impl Remote {
    /// The remote that a role of the form `arn:aws:iam::ACCOUNT:role/NAME` stands for.
    pub fn of_role<'a>(remotes: &'a [Self], role: &str) -> Option<&'a Self> {
        let (_account, name) = role.strip_prefix("arn:aws:iam::")?.split_once(":role/")?;
        remotes.iter().find(|remote| remote.name == name)
    }

    pub fn role(&self, root_account: &str) -> String {
        format!("arn:aws:iam::{root_account}:role/{}", self.name)
    }

    /// Whoever may pass the role can write wherever the remote's keys can.
    pub fn require_passable(&self, caller: &Caller, root_account: &str) -> Result<()> {
        caller.require(&Access::new("iam:PassRole", &self.role(root_account), root_account))
    }
}
