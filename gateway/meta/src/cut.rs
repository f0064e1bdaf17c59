//! One instant across the object index and the catalog's pointers.
//!
//! Commits to the pointers pause while the index takes a snapshot, so the two agree. sled has no snapshots: while
//! a cut is open, each commit first notes the rows that it is about to replace.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::{Embedded, Entry, KeyRange, Meta, MetaError, Page, Result, Txn, Version};

/// A cut fails once it would have to keep more replaced rows than this.
const REPLACED_BYTES: usize = 64 << 20;
/// What a replaced row takes beside its key and value.
const ROW_OVERHEAD: usize = 128;
/// New commits wait behind a cut that waits for earlier ones.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Both stores as a power cut at one instant would have left them. Neither takes commits. In each, some row has
/// a version at least as high as any that the store had given out.
pub struct Cut {
    pub index: Arc<dyn Meta>,
    pub pointers: Arc<dyn Meta>,
}

#[async_trait]
pub trait Cuts: Send + Sync + 'static {
    /// The cut holds every commit that returned before the call.
    async fn cut(&self) -> Result<Cut>;
}

/// What the changed keys held at the cut. `None` is a key that was absent.
#[derive(Default)]
struct Replaced {
    rows: BTreeMap<Vec<u8>, Option<Entry>>,
    bytes: usize,
}

impl Replaced {
    fn is_overfull(&self) -> bool {
        self.bytes > REPLACED_BYTES
    }

    fn lacks(&self, key: &[u8]) -> bool {
        !self.is_overfull() && !self.rows.contains_key(key)
    }

    fn note(&mut self, key: &[u8], entry: Option<Entry>) {
        if self.lacks(key) {
            self.bytes += ROW_OVERHEAD + key.len() + entry.as_ref().map_or(0, |entry| entry.value.len());
            self.rows.insert(key.to_vec(), entry);
        }
    }

    fn rows(&self) -> Result<&BTreeMap<Vec<u8>, Option<Entry>>> {
        if self.is_overfull() {
            return Err(MetaError::Unavailable(
                "over 64 MiB of the catalog changed while it was read".into(),
            ));
        }
        Ok(&self.rows)
    }

    /// Turns a page that was read from `range` back into what it was. `range` is left at what follows it.
    fn rewind(&self, page: Page, range: &mut KeyRange, limit: usize) -> Result<Page> {
        let start = range.start.clone();
        match page.rows.last() {
            Some((key, _)) if page.more => range.resume_after(key),
            _ => range.start.clone_from(&range.end),
        }
        let mut rows: BTreeMap<Bytes, Entry> = page.rows.into_iter().collect();
        for (key, before) in self.rows()?.range(start..range.start.clone()) {
            match before {
                Some(entry) => rows.insert(Bytes::copy_from_slice(key), entry.clone()),
                None => rows.remove(key.as_slice()),
            };
        }
        let more = rows.len() > limit || !range.is_empty();
        Ok(Page { rows: rows.into_iter().take(limit).collect(), more })
    }
}

/// The pointers as they were. The store is read before the notes, so whatever has changed there is among them.
struct Rewound {
    live: Arc<dyn Meta>,
    replaced: Arc<Mutex<Replaced>>,
}

#[async_trait]
impl Meta for Rewound {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        let now = self.live.get(key).await?;
        let replaced = self.replaced.lock();
        Ok(replaced.rows()?.get(key).cloned().unwrap_or(now))
    }

    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page> {
        if range.is_empty() || limit == 0 {
            return self.live.scan(range, limit).await;
        }
        let mut range = range.clone();
        loop {
            let now = self.live.scan(&range, limit).await?;
            let page = self.replaced.lock().rewind(now, &mut range, limit)?;
            if !page.rows.is_empty() || !page.more {
                return Ok(page);
            }
        }
    }

    async fn commit(&self, _: Txn) -> Result<Version> {
        Err(MetaError::Unavailable("a cut is read-only".into()))
    }
}

struct Watched {
    live: Arc<dyn Meta>,
    /// Every commit holds it for reading.
    cuts: RwLock<Vec<Weak<Mutex<Replaced>>>>,
}

#[async_trait]
impl Meta for Watched {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        self.live.get(key).await
    }

    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page> {
        self.live.scan(range, limit).await
    }

    async fn commit(&self, txn: Txn) -> Result<Version> {
        let cuts = self.cuts.read().await;
        let open: Vec<Arc<Mutex<Replaced>>> = cuts.iter().filter_map(Weak::upgrade).collect();
        for replaced in &open {
            for (key, _) in &txn.writes {
                let is_first_change = replaced.lock().lacks(key);
                if is_first_change {
                    let entry = self.live.get(key).await?;
                    replaced.lock().note(key, entry);
                }
            }
        }
        self.live.commit(txn).await
    }
}

pub struct EmbeddedCuts {
    index: Arc<Embedded>,
    pointers: Arc<Watched>,
}

impl EmbeddedCuts {
    pub fn new(index: Arc<Embedded>, pointers: Embedded) -> Self {
        Self { index, pointers: Arc::new(Watched { live: Arc::new(pointers), cuts: RwLock::default() }) }
    }

    /// The only way to the pointers' store, so that no commit gets past a cut.
    pub fn pointers(&self) -> Arc<dyn Meta> {
        self.pointers.clone()
    }
}

#[async_trait]
impl Cuts for EmbeddedCuts {
    async fn cut(&self) -> Result<Cut> {
        let busy = || MetaError::Unavailable("the catalog's commits did not pause in time".into());
        let paused = tokio::time::timeout(LONGEST_PAUSE, self.pointers.cuts.write()).await;
        let mut cuts = paused.map_err(|_| busy())?;
        // A commit whose caller has gone may still be queued. This one is answered after it.
        self.pointers.live.commit(Txn::new()).await?;
        let (index, replaced) = (self.index.frozen()?, Arc::new(Mutex::new(Replaced::default())));
        cuts.retain(|cut| cut.strong_count() > 0);
        cuts.push(Arc::downgrade(&replaced));
        let pointers = Rewound { live: self.pointers.live.clone(), replaced };
        Ok(Cut { index: Arc::new(index), pointers: Arc::new(pointers) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{FjallEngine, MemoryEngine};
    use crate::load_rows;

    /// Puts the keys of `put`, and deletes those of `delete`.
    async fn change(meta: &dyn Meta, put: &[u8], delete: &[u8]) -> Version {
        let mut txn = Txn::new();
        for key in put {
            txn.put([b'k', *key], put.to_vec());
        }
        for key in delete {
            txn.delete([b'k', *key]);
        }
        meta.commit(txn).await.unwrap()
    }

    async fn in_pages(meta: &dyn Meta, limit: usize) -> Vec<(Bytes, Entry)> {
        let (mut range, mut rows) = (KeyRange::prefix(*b"k"), Vec::new());
        loop {
            let page = meta.scan(&range, limit).await.unwrap();
            assert!(page.rows.len() <= limit);
            rows.extend(page.rows);
            if !page.more {
                return rows;
            }
            range.resume_after(&rows.last().unwrap().0);
        }
    }

    #[tokio::test]
    async fn a_cut_shows_no_later_change() {
        let folder = tempfile::tempdir().unwrap();
        let index = Arc::new(Embedded::start(FjallEngine::open(folder.path()).unwrap()).unwrap());
        let cuts = EmbeddedCuts::new(index.clone(), Embedded::start(MemoryEngine::default()).unwrap());
        let stores: [Arc<dyn Meta>; 2] = [index, cuts.pointers()];
        for store in &stores {
            change(&**store, b"bcdhiz", b"").await;
        }
        let cut = cuts.cut().await.unwrap();
        for (store, view) in stores.iter().zip([cut.index, cut.pointers]) {
            let before = in_pages(&**store, 100).await;
            change(&**store, b"aefgh", b"bcz").await;
            change(&**store, b"chy", b"a").await;
            for limit in [1, 2, 3, 100] {
                assert_eq!(in_pages(&*view, limit).await, before);
            }
            assert_eq!(view.get(b"kb").await.unwrap().as_ref(), Some(&before[0].1));
            assert_eq!(view.get(b"ke").await.unwrap(), None);
            assert!(view.commit(Txn::new()).await.is_err());
        }
    }

    #[tokio::test]
    async fn loaded_rows_keep_their_versions_and_later_ones_are_higher() {
        let engine = MemoryEngine::default();
        let rows = [(Bytes::from_static(b"ka"), Entry { value: Bytes::from_static(b"v"), version: 70 })];
        load_rows(&engine, &rows, 0).unwrap();
        load_rows(&engine, &[], 5).unwrap();
        let meta = Embedded::start(engine).unwrap();
        assert_eq!(in_pages(&meta, 10).await, rows);
        assert_eq!(change(&meta, b"b", b"").await, 71);
    }
}
