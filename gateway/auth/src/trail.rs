//! What is learned about a request while it is served, for the log, the metrics and the audit log. It rides on
//! the request's task, so a front end notes it where it is known. Outside a request a note does nothing.

use std::cell::RefCell;

use crate::Principal;

tokio::task_local! {
    static TRAIL: RefCell<Trail>;
}

#[derive(Default)]
pub struct Trail {
    pub request_id: u64,
    /// A place in the list of its API's operations.
    pub operation: Option<usize>,
    /// A number that stands for the table bucket that the request is about.
    pub table_bucket: Option<u64>,
    /// Present only while the request is to be audited.
    pub change: Option<Change>,
}

#[derive(Default)]
pub struct Change {
    pub principal: Option<Principal>,
    pub resources: Vec<Resource>,
}

#[derive(Default)]
pub struct Resource {
    pub name: String,
    pub version: Option<String>,
    /// For one of a request's items that went otherwise than the request.
    pub status: Option<u16>,
}

/// Gives `request` a trail, which also lasts while it is being dropped.
pub fn follow<F: Future>(request_id: u64, request: F) -> impl Future<Output = F::Output> {
    TRAIL.scope(RefCell::new(Trail { request_id, ..Trail::default() }), request)
}

pub fn with<T>(visit: impl FnOnce(&mut Trail) -> T) -> Option<T> {
    TRAIL.try_with(|trail| trail.try_borrow_mut().ok().map(|mut trail| visit(&mut trail))).ok().flatten()
}

/// Runs `note` only if the request is to be audited.
pub fn note_change(note: impl FnOnce(&mut Change)) {
    with(|trail| {
        if let Some(change) = &mut trail.change {
            note(change);
        }
    });
}

pub fn note_principal(principal: &Principal) {
    note_change(|change| change.principal = Some(principal.clone()));
}

/// Of a resource and one inside it, such as a namespace and its table, only the inner one is kept.
pub fn note_resource(name: impl FnOnce() -> String) {
    note_change(|Change { resources, .. }| {
        let name = name();
        if !resources.iter().any(|known| is_within(&known.name, &name)) {
            resources.retain(|known| !is_within(&name, &known.name));
            resources.push(Resource { name, ..Resource::default() });
        }
    });
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/']))
}

impl Principal {
    /// The long-lived key that signed the request or began its session.
    pub fn origin_access_key(&self) -> &str {
        &self.origin_key
    }
}
