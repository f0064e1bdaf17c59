//! A disk that keeps only what POSIX promises. Unsynced bytes and folder entries may or may not survive.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nunatak_store::{Disk, DiskFile};
use parking_lot::Mutex;

use super::world::{Fate, Power, World};

#[derive(Default)]
struct Pages {
    bytes: Vec<u8>,
    synced: usize,
    /// What failed syncs left out. As on Linux, it can still be read, and no later sync writes it.
    dropped: Vec<Range<usize>>,
}

impl Pages {
    fn lose_power(&mut self, world: &World) {
        for range in self.dropped.drain(..) {
            self.bytes[range].fill(0);
        }
        if self.synced < self.bytes.len() && world.dice.chance(0.75) {
            world.count("fault: torn file");
            let tear = self.synced + world.dice.below(self.bytes.len() - self.synced);
            if world.dice.chance(0.5) {
                self.bytes.truncate(tear);
            } else {
                self.bytes[self.synced..=tear].fill(0);
            }
        }
        self.synced = self.bytes.len();
    }
}

#[derive(Clone)]
enum Entry {
    Folder,
    File(Arc<Mutex<Pages>>),
}

#[derive(Default)]
struct Tree {
    entries: BTreeMap<PathBuf, Entry>,
    /// The entries as of each folder's last sync.
    synced: BTreeMap<PathBuf, Entry>,
    /// In bytes. `None` is plenty.
    room: Option<usize>,
}

impl Tree {
    fn require_folder(&self, path: &Path) -> io::Result<()> {
        let exists = path.as_os_str().is_empty() || matches!(self.entries.get(path), Some(Entry::Folder));
        if exists { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn pages(&self, path: &Path) -> io::Result<Arc<Mutex<Pages>>> {
        match self.entries.get(path) {
            Some(Entry::File(pages)) => Ok(pages.clone()),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn verdict(fate: Fate) -> io::Result<()> {
    if fate == Fate::Done { Ok(()) } else { Err(io::Error::other("a simulated failure")) }
}

#[derive(Clone)]
pub struct SimulatedDisk {
    world: Arc<World>,
    tree: Arc<Mutex<Tree>>,
}

impl SimulatedDisk {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, tree: Arc::default() }
    }

    pub fn set_room(&self, bytes: Option<usize>) {
        self.tree.lock().room = bytes;
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let tree = self.tree.lock();
        let files = tree.entries.iter().filter(|(_, entry)| matches!(entry, Entry::File(_)));
        files.map(|(path, _)| path.clone()).collect()
    }

    /// Each unsynced creation or removal is kept or undone on its own. A lost folder takes its entries along.
    pub fn lose_power(&self) {
        let mut tree = self.tree.lock();
        let Tree { entries, synced, .. } = std::mem::take(&mut *tree);
        let mut either = synced.clone();
        either.extend(entries.clone());
        for (path, entry) in either {
            let is_present = entries.contains_key(&path);
            let is_undone = is_present != synced.contains_key(&path) && self.world.dice.chance(0.5);
            if is_undone {
                self.world.count("fault: undone folder entry");
            }
            if is_present != is_undone && tree.require_folder(parent(&path)).is_ok() {
                if let Entry::File(pages) = &entry {
                    pages.lock().lose_power(&self.world);
                }
                tree.entries.insert(path.clone(), entry.clone());
                tree.synced.insert(path, entry);
            }
        }
    }

    fn step(&self, what: &str) -> io::Result<()> {
        verdict(self.world.step(what, 1.0))
    }
}

impl Disk for SimulatedDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.step("file creation")?;
        let mut tree = self.tree.lock();
        tree.require_folder(parent(path))?;
        if tree.entries.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let pages = Arc::new(Mutex::new(Pages::default()));
        tree.entries.insert(path.into(), Entry::File(pages.clone()));
        Ok(Box::new(OpenFile { disk: self.clone(), pages }))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let pages = self.tree.lock().pages(path)?;
        Ok(Box::new(OpenFile { disk: self.clone(), pages }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step("file removal")?;
        let mut tree = self.tree.lock();
        let pages = tree.pages(path)?;
        let freed = pages.lock().bytes.len();
        tree.entries.remove(path);
        tree.room = tree.room.map(|room| room + freed);
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.step("folder creation")?;
        let mut tree = self.tree.lock();
        for folder in path.ancestors().filter(|folder| !folder.as_os_str().is_empty()) {
            tree.entries.insert(folder.into(), Entry::Folder);
        }
        Ok(())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.step("folder sync")?;
        let mut tree = self.tree.lock();
        tree.require_folder(path)?;
        let Tree { entries, synced, .. } = &mut *tree;
        synced.retain(|name, _| parent(name) != path);
        for (name, entry) in entries.iter().filter(|(name, _)| parent(name) == path) {
            synced.insert(name.clone(), entry.clone());
        }
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let tree = self.tree.lock();
        tree.require_folder(folder)?;
        let inside = tree.entries.keys().filter(|path| parent(path) == folder);
        Ok(inside.map(|path| path.file_name().unwrap().to_string_lossy().into_owned()).collect())
    }
}

struct OpenFile {
    disk: SimulatedDisk,
    pages: Arc<Mutex<Pages>>,
}

impl DiskFile for OpenFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let world = &*self.disk.world;
        let fate = world.step("file write", 1.0);
        let sent = match fate {
            Fate::Done => bytes.len(),
            Fate::Broken => world.dice.below(bytes.len() + 1),
            Fate::Lost => 0,
        };
        let mut tree = self.disk.tree.lock();
        let stored = sent.min(tree.room.unwrap_or(usize::MAX));
        tree.room = tree.room.map(|room| room - stored);
        self.pages.lock().bytes.extend_from_slice(&bytes[..stored]);
        if stored < sent {
            world.count("fault: full disk");
            return Err(ErrorKind::StorageFull.into());
        }
        verdict(fate)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (pages, start) = (self.pages.lock(), offset as usize);
        let stored = pages.bytes.get(start..start + buffer.len()).ok_or(ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(stored);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let fate = self.disk.world.step("file sync", 1.0);
        if self.disk.world.power() != Power::Off {
            let mut pages = self.pages.lock();
            let dirty = pages.synced..pages.bytes.len();
            pages.synced = dirty.end;
            if fate != Fate::Done {
                pages.dropped.push(dirty);
            }
        }
        verdict(fate)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.pages.lock().bytes.len() as u64)
    }
}
