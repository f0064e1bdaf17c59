//! Sorting a batch's files into those that the table has had and those that are new, without reading any.

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::{CatalogError, Loaded, Location, Result};
use nunatak_meta::record::Versioned;
use nunatak_meta::{Txn, Version};
use nunatak_store::{KeySource, Object};

use super::ledger::{Ledger, Rejection, Taken};
use super::run::Run;
use super::source::Candidate;
use super::{CONCURRENT_FOOTERS, Rejected, RejectionKind, Request, Summary};
use crate::target::Target;

const MAX_REASON_BYTES: usize = 1024;

/// A source as it was found.
pub struct Found {
    pub candidate: Candidate,
    pub file: Location,
    pub object: Object,
    /// The version of its row in the ledger.
    seen: Option<Version>,
    was_rejected: bool,
}

/// What one commit does to the ledger, and what it then adds to the summary.
pub struct Tally<'a> {
    pub ledger: Ledger<'a>,
    request: Request,
    pub txn: Txn,
    pub summary: Summary,
    /// Files to try again, for trouble that may pass.
    pub later: Vec<Candidate>,
    pub failure: Option<CatalogError>,
}

impl<'a> Tally<'a> {
    pub fn new(ledger: Ledger<'a>, request: &Request) -> Self {
        let (txn, summary, later, failure) = Default::default();
        Self { ledger, request: request.clone(), txn, summary, later, failure }
    }

    fn pardon(&mut self, found: &Found) {
        if found.was_rejected {
            self.ledger.pardon(&mut self.txn, &found.file);
        }
    }

    pub fn take(&mut self, found: &Found, is_whole: bool) {
        self.ledger.take(
            &mut self.txn,
            &found.file,
            found.seen,
            &Taken::of(&found.object, is_whole, &self.request),
        );
        self.pardon(found);
    }

    pub fn reject(&mut self, found: &Found, kind: RejectionKind, reason: &str) {
        let (etag, request) = (found.object.summary.etag.clone(), self.request.clone());
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned();
        self.summary.reject(Rejected { path: found.file.to_string(), kind, reason: reason.clone() });
        self.ledger.reject(
            &mut self.txn,
            &found.file,
            found.seen,
            &Rejection { kind, reason, etag, request },
        );
    }

    pub fn postpone(&mut self, candidate: Candidate, error: CatalogError) {
        self.later.push(candidate);
        self.failure = Some(error);
    }
}

/// Why the server cannot read an object.
pub fn obstacle(object: &Object) -> Option<&'static str> {
    if object.detail.encryption.as_ref().is_some_and(|encryption| encryption.source == KeySource::Customer) {
        return Some("it is encrypted with a customer's key");
    }
    object.summary.storage().is_archived().then_some("it is archived, and must be restored first")
}

struct Looked {
    found: Found,
    exists: bool,
    taken: Option<Versioned<Taken>>,
}

impl<'a> Run<'a> {
    /// `None` if the listing and the ledger are enough to tell that there is nothing to do.
    async fn look(&self, ledger: Ledger<'a>, candidate: Candidate) -> Result<Option<Looked>> {
        let file = self.source.at(&candidate.key);
        let (taken, rejection) = (ledger.taken(&file).await?, ledger.rejection(&file).await?);
        let is_listed = |etag: &str| candidate.etag.as_deref() == Some(etag);
        let is_settled = match (&taken, &rejection) {
            // Only a person's import or retry looks at a rejected file again.
            (_, Some(rejection)) => self.rule.is_some() && is_listed(&rejection.etag),
            (Some(taken), None) => is_listed(&taken.etag) && !self.would_own(taken),
            (None, None) => false,
        };
        if is_settled {
            return Ok(None);
        }
        let object = self.readable(&candidate.key).await?.filter(|object| object.summary.size > 0);
        let (exists, object) = (object.is_some(), object.unwrap_or_default());
        let (seen, was_rejected) = (taken.as_ref().map(|taken| taken.version), rejection.is_some());
        Ok(Some(Looked { found: Found { candidate, file, object, seen, was_rejected }, exists, taken }))
    }

    fn would_own(&self, taken: &Taken) -> bool {
        self.request.take_ownership && taken.is_whole && !taken.is_owned && !taken.is_deleted
    }

    /// Whether another writer has put the file in the table. Every commit pins what it names, so the manifests
    /// are read only for a file with a pin.
    pub(super) async fn is_in_table(&self, table: &Loaded, file: &Location) -> Result<bool> {
        let pin = self.store().pin_of(&self.source.bucket, &file.key, table.table.id.into_bytes()).await?;
        Ok(pin.is_some() && self.ingest.catalog.reach(table).await?.contains(file))
    }

    /// Gives the new files, and notes the rest in `tally`.
    pub(super) async fn triage(
        &self,
        target: &Target,
        candidates: &[Candidate],
        tally: &mut Tally<'a>,
    ) -> Result<Vec<Found>> {
        let ledger = tally.ledger;
        let looks = stream::iter(0..candidates.len()).map(|at| self.look(ledger, candidates[at].clone()));
        let all: Vec<Option<Looked>> = looks.buffered(CONCURRENT_FOOTERS).try_collect().await?;
        let mut new = Vec::new();
        for looked in all {
            let Some(Looked { found, exists, taken }) = looked else {
                tally.summary.skipped += 1;
                continue;
            };
            let summary = &found.object.summary;
            let is_known = match &target.base {
                Some(table) if exists && taken.is_none() => self.is_in_table(table, &found.file).await?,
                _ => false,
            };
            match taken {
                None if !exists && found.candidate.values.is_some() => {
                    tally.reject(&found, RejectionKind::Damaged, "the Delta log names it, and it is missing");
                }
                _ if !exists => tally.pardon(&found),
                Some(taken) if taken.etag == summary.etag && self.would_own(&taken) => {
                    tally.take(&found, true);
                    tally.summary.skipped += 1;
                }
                // Deleting an owned version may uncover an older one. Only a later object is a new file.
                Some(taken)
                    if taken.etag == summary.etag
                        || (taken.is_deleted && summary.modified <= taken.modified) =>
                {
                    tally.pardon(&found);
                    tally.summary.skipped += 1;
                }
                Some(taken) if !taken.is_deleted => {
                    let reason = "it was overwritten after its import, and the new content was not added";
                    tally.reject(&found, RejectionKind::Overwritten, reason);
                }
                _ if is_known => {
                    tally.take(&found, true);
                    tally.summary.skipped += 1;
                }
                _ => match obstacle(&found.object) {
                    Some(reason) => tally.reject(&found, RejectionKind::Damaged, reason),
                    None => new.push(found),
                },
            }
        }
        Ok(new)
    }
}
