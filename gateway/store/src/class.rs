//! Storage classes, and the tiers that keep them.

use minicbor::{Decode, Encode};
use nunatak_meta::Millis;
use serde::{Deserialize, Serialize};

use crate::{Object, Summary};

/// From warm to cold.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize, Deserialize,
)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[default]
    #[n(0)]
    Hot,
    #[n(1)]
    Infrequent,
    #[n(2)]
    ArchiveInstant,
    #[n(3)]
    Archive,
    #[n(4)]
    DeepArchive,
}

impl Tier {
    pub const COUNT: usize = 5;
    pub const ALL: [Self; Self::COUNT] =
        [Self::Hot, Self::Infrequent, Self::ArchiveInstant, Self::Archive, Self::DeepArchive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hot => "hot",
            Self::Infrequent => "infrequent",
            Self::ArchiveInstant => "archive_instant",
            Self::Archive => "archive",
            Self::DeepArchive => "deep_archive",
        }
    }

    pub fn needs_restore(self) -> bool {
        self >= Self::Archive
    }
}

/// In the order that transitions follow.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode, Serialize, Deserialize,
)]
#[cbor(index_only)]
pub enum StorageClass {
    #[default]
    #[n(0)]
    Standard,
    #[n(1)]
    ReducedRedundancy,
    #[n(2)]
    StandardIa,
    #[n(3)]
    IntelligentTiering,
    #[n(4)]
    OnezoneIa,
    #[n(5)]
    GlacierIr,
    #[n(6)]
    Glacier,
    #[n(7)]
    DeepArchive,
}

impl StorageClass {
    const ALL: [Self; 8] = [
        Self::Standard,
        Self::ReducedRedundancy,
        Self::StandardIa,
        Self::IntelligentTiering,
        Self::OnezoneIa,
        Self::GlacierIr,
        Self::Glacier,
        Self::DeepArchive,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "STANDARD",
            Self::ReducedRedundancy => "REDUCED_REDUNDANCY",
            Self::StandardIa => "STANDARD_IA",
            Self::IntelligentTiering => "INTELLIGENT_TIERING",
            Self::OnezoneIa => "ONEZONE_IA",
            Self::GlacierIr => "GLACIER_IR",
            Self::Glacier => "GLACIER",
            Self::DeepArchive => "DEEP_ARCHIVE",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.name() == name)
    }

    /// Whether a bucket or a table can have it as its default.
    pub fn can_be_default(self) -> bool {
        matches!(self, Self::Standard | Self::IntelligentTiering)
    }

    /// Where an object starts in this class.
    pub(crate) fn tier(self) -> Tier {
        match self {
            Self::Standard | Self::ReducedRedundancy | Self::IntelligentTiering => Tier::Hot,
            Self::StandardIa | Self::OnezoneIa => Tier::Infrequent,
            Self::GlacierIr => Tier::ArchiveInstant,
            Self::Glacier => Tier::Archive,
            Self::DeepArchive => Tier::DeepArchive,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Restore {
    /// Without days, the object comes back for good.
    #[n(0)]
    Ongoing {
        #[n(0)]
        days: Option<u32>,
    },
    #[n(1)]
    Done {
        #[n(0)]
        until: Millis,
    },
}

/// How one version is kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Storage {
    #[n(0)]
    pub class: StorageClass,
    /// The tier that its class and age give it.
    #[n(1)]
    pub tier: Tier,
    /// The last stored read. `None` stands for the time of the write.
    #[n(2)]
    pub(crate) used: Option<Millis>,
    #[n(3)]
    pub restore: Option<Restore>,
    /// Set when the hot tier had no room for it.
    #[n(4)]
    pub(crate) is_pushed_down: bool,
}

impl Storage {
    pub(crate) fn of(class: StorageClass) -> Self {
        Self { class, tier: class.tier(), ..Self::default() }
    }

    /// Where its bytes belong now.
    pub fn home(self) -> Tier {
        match if self.restore.is_some() { Tier::Hot } else { self.tier } {
            Tier::Hot if self.is_pushed_down => Tier::Infrequent,
            tier => tier,
        }
    }

    /// Whether a client must restore it before a read.
    pub fn is_archived(self) -> bool {
        self.tier.needs_restore() && !matches!(self.restore, Some(Restore::Done { .. }))
    }
}

impl Summary {
    pub fn storage(&self) -> Storage {
        self.storage.unwrap_or_default()
    }

    pub(crate) fn set_storage(&mut self, storage: Storage) {
        self.storage = Some(storage).filter(|storage| *storage != Storage::default());
    }

    pub(crate) fn last_used(&self) -> Millis {
        self.storage().used.unwrap_or(self.modified)
    }
}

impl Object {
    /// Whether it belongs on a colder tier than the hot one.
    pub fn is_cold(&self) -> bool {
        let storage = self.summary.storage();
        storage.tier != Tier::Hot || storage.is_pushed_down
    }
}
