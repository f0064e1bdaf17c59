//! Commits to one table, and to several at once.

use std::collections::HashSet;

use nunatak_catalog::metadata::{Requirement, Update};
use nunatak_catalog::{Change, TableBucket, TableName};
use serde::Deserialize;

use super::tables::{Identifier, TableReply, wanted_snapshots};
use crate::access::WRITE_TABLE;
use crate::call::{no_content, ok};
use crate::{Call, Error, Response, Result};

#[derive(Deserialize)]
struct Commit {
    identifier: Option<Identifier>,
    #[serde(default)]
    requirements: Vec<Requirement>,
    updates: Vec<Update>,
}

impl Commit {
    fn creates(&self) -> bool {
        self.requirements.iter().any(|requirement| matches!(requirement, Requirement::Create))
    }

    fn into_change(self, call: &Call<'_>) -> Change {
        Change::new(self.requirements, self.updates, call.rights.clone())
    }
}

pub async fn one(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let (catalog, commit, only_refs) = (call.catalog(), call.json::<Commit>()?, wanted_snapshots(call)?);
    let own: HashSet<_> = commit
        .updates
        .iter()
        .filter_map(Update::added_snapshot)
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    let loaded = if commit.creates() && !call.is_replay && catalog.table(name).await.is_err() {
        call.require_to_create(bucket, name)?;
        catalog.create_by_commit(name, &commit.requirements, &commit.updates, &*call.rights).await?
    } else {
        let table = call.table_for(WRITE_TABLE, bucket, name).await?;
        if call.is_replay {
            catalog.load(table).await?
        } else {
            catalog.commit(&table, commit.into_change(call)).await?
        }
    };
    let mut metadata = only_refs.trim(&loaded.metadata, &own);
    if let std::borrow::Cow::Owned(trimmed) = &mut metadata {
        trimmed.snapshot_log.drain(..trimmed.snapshot_log.len().saturating_sub(1));
        trimmed.metadata_log.clear();
    }
    ok(&TableReply { metadata_location: Some(&loaded.metadata_location), metadata: &metadata, access: None })
}

pub async fn together(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Body {
        table_changes: Vec<Commit>,
    }
    let mut commits = call.json::<Body>()?.table_changes;
    let name_of = |commit: &mut Commit| {
        commit
            .identifier
            .take()
            .map(|identifier| identifier.name_in(bucket))
            .ok_or_else(|| Error::invalid("each change needs an identifier"))
    };
    // Some clients send every commit this way, a staged creation too.
    if let [commit] = &mut commits[..]
        && commit.creates()
    {
        let name = name_of(commit)?;
        call.require_to_create(bucket, &name)?;
        call.catalog().create_by_commit(&name, &commit.requirements, &commit.updates, &*call.rights).await?;
        return no_content();
    }
    let mut changes = Vec::new();
    for mut commit in commits {
        if commit.creates() {
            return Err(Error::not_implemented("creating a table together with changes to others"));
        }
        changes.push((
            call.table_for(WRITE_TABLE, bucket, &name_of(&mut commit)?).await?.record,
            commit.into_change(call),
        ));
    }
    call.catalog()
        .commit_together(&changes.iter().map(|(table, change)| (table, change)).collect::<Vec<_>>())
        .await?;
    no_content()
}
