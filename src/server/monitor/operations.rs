//! The operations of each API. Labels come only from these lists, so no client can add a series.

use anyhow::{Context, Result};
use http::request::Parts;
use serde_json::Value;

/// A line has a method, a path in which `*` is any segment, a name, and `reads` if the method misleads.
const ICEBERG: &str = include_str!("iceberg.routes");
const S3_TABLES: &str = include_str!("s3tables.routes");
const GLUE: &str = "GetTable UpdateTable CreateTable DeleteTable BatchDeleteTable GetTables GetDatabase \
    GetDatabases CreateDatabase UpdateDatabase DeleteDatabase GetPartitions BatchGetPartition \
    GetPartitionIndexes GetTags TagResource UntagResource CreateTableOptimizer UpdateTableOptimizer \
    DeleteTableOptimizer GetTableOptimizer BatchGetTableOptimizer ListTableOptimizerRuns";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    S3,
    Sts,
    Iceberg,
    S3Tables,
    Glue,
    Own,
    Unknown,
}

impl Api {
    pub const COUNT: usize = 7;
    pub const ALL: [Self; Self::COUNT] =
        [Self::S3, Self::Sts, Self::Iceberg, Self::S3Tables, Self::Glue, Self::Own, Self::Unknown];

    pub fn name(self) -> &'static str {
        ["s3", "sts", "iceberg", "s3tables", "glue", "nunatak", "unknown"][self as usize]
    }
}

struct Route {
    method: String,
    segments: Vec<String>,
    /// A place among its API's names.
    operation: usize,
    only_reads: bool,
}

impl Route {
    fn fits(&self, method: &str, path: &str) -> bool {
        let mut sent = path.split('/');
        self.method == method
            && self
                .segments
                .iter()
                .all(|wanted| sent.next().is_some_and(|next| wanted == "*" || wanted == next))
            && sent.next().is_none()
    }
}

#[derive(Default)]
struct List {
    names: Vec<&'static str>,
    routes: Vec<Route>,
}

impl List {
    fn of_names(names: impl IntoIterator<Item = &'static str>) -> Self {
        Self { names: names.into_iter().collect(), routes: Vec::new() }
    }

    fn of_routes(text: &'static str) -> Self {
        let mut list = Self::default();
        for line in text.lines() {
            if let [method, path, name, ref rest @ ..] = line.split(' ').collect::<Vec<_>>()[..] {
                list.add(method, path, name, !rest.is_empty());
            }
        }
        list
    }

    fn of_openapi(text: &str) -> Result<Self> {
        let document: Value = serde_json::from_str(text).context("the OpenAPI document is malformed")?;
        let mut list = Self::default();
        for (path, methods) in document["paths"].as_object().into_iter().flatten() {
            for (method, operation) in methods.as_object().into_iter().flatten() {
                if let Some(name) = operation["operationId"].as_str() {
                    // The document is read once, and its names last as long as the process.
                    let name: &'static str = name.to_owned().leak();
                    list.add(method, path, name, operation["x-only-reads"] == true);
                }
            }
        }
        // A fixed segment beats a parameter.
        list.routes.sort_by_key(|route| route.segments.iter().filter(|segment| *segment == "*").count());
        Ok(list)
    }

    fn add(&mut self, method: &str, path: &str, name: &'static str, only_reads: bool) {
        let operation = self.place_of(name).unwrap_or(self.names.len());
        if operation == self.names.len() {
            self.names.push(name);
        }
        let segments = path.trim_matches('/').split('/');
        let segments = segments.map(|segment| if segment.starts_with('{') { "*" } else { segment });
        let (method, segments) = (method.to_ascii_uppercase(), segments.map(String::from).collect());
        self.routes.push(Route { method, segments, operation, only_reads });
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| *known == name)
    }

    fn route(&self, method: &str, path: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.fits(method, path))
    }
}

/// By API.
pub struct Operations([List; Api::COUNT]);

impl Operations {
    pub fn new(openapi: &str) -> Result<Self> {
        Ok(Self([
            List::of_names(nunatak_s3::s3_operations()),
            List::of_names(nunatak_s3::STS_OPERATIONS),
            List::of_routes(ICEBERG),
            List::of_routes(S3_TABLES),
            List::of_names(GLUE.split_whitespace()),
            List::of_openapi(openapi)?,
            List::default(),
        ]))
    }

    pub fn count(&self, api: Api) -> usize {
        self.0[api as usize].names.len()
    }

    /// Any place past the list's end stands for the requests that are not in it.
    pub fn name(&self, api: Api, operation: usize) -> &'static str {
        self.0[api as usize].names.get(operation).copied().unwrap_or("Other")
    }

    /// The operation, unless its front end is to name it, and whether the request may change anything.
    pub fn identify(&self, api: Api, request: &Parts) -> (Option<usize>, bool) {
        let (list, method, may_change) =
            (&self.0[api as usize], request.method.as_str(), !request.method.is_safe());
        let path = || request.uri.path().trim_matches('/');
        let route = match api {
            Api::S3 => return (None, may_change),
            Api::Sts | Api::Unknown => return (None, false),
            Api::Glue => {
                let target = request.headers.get("x-amz-target").and_then(|target| target.to_str().ok());
                let name = target.and_then(|target| target.strip_prefix("AWSGlue.")).unwrap_or_default();
                let only_reads = ["Get", "BatchGet", "List"].iter().any(|verb| name.starts_with(*verb));
                return (list.place_of(name), !only_reads);
            }
            Api::Iceberg => {
                // The table bucket before the path may be left out.
                let path = path().strip_prefix("iceberg/v1/").unwrap_or_default();
                let after_bucket = path.split_once('/').and_then(|(_, rest)| list.route(method, rest));
                after_bucket.or_else(|| list.route(method, path))
            }
            Api::S3Tables | Api::Own => list.route(method, path()),
        };
        (route.map(|route| route.operation), may_change && route.is_none_or(|route| !route.only_reads))
    }
}
