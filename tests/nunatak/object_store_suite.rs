//! The integration suite that the object_store crate exports, against the real binary.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use http::Method;
use object_store::aws::{AmazonS3, AmazonS3Builder, Checksum, S3CopyIfNotExists};
use object_store::integration::*;
use object_store::path::Path;
use object_store::signer::Signer;
use tempfile::TempDir;

const ACCESS_KEY: &str = "suite-access-key";
const SECRET_KEY: &str = "suite-secret-key";

struct Server {
    process: Child,
    url: String,
    _data: TempDir,
}

impl Server {
    fn start() -> Self {
        let data = tempfile::tempdir().unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_nunatak"))
            .args(["serve", "--listen", "127.0.0.1:0", "--data"])
            .arg(data.path())
            .env_clear()
            .envs([
                ("NUNATAK_ACCESS_KEY", ACCESS_KEY),
                ("NUNATAK_SECRET_KEY", SECRET_KEY),
                ("NUNATAK_LOG", "warn"),
            ])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let banner = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url: banner.rsplit(' ').next().unwrap().into(), _data: data }
    }

    async fn bucket(&self, configure: impl FnOnce(AmazonS3Builder) -> AmazonS3Builder) -> AmazonS3 {
        #[expect(deprecated, reason = "the other provider is a second crypto library")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = AmazonS3Builder::new()
            .with_endpoint(&self.url)
            .with_allow_http(true)
            .with_region("us-east-1")
            .with_bucket_name("suite")
            .with_access_key_id(ACCESS_KEY)
            .with_secret_access_key(SECRET_KEY)
            .with_copy_if_not_exists(S3CopyIfNotExists::Multipart);
        let store = configure(builder).build().unwrap();
        let create = store
            .signed_url(Method::PUT, &Path::default(), std::time::Duration::from_secs(60))
            .await
            .unwrap();
        reqwest::Client::new().put(create.as_str()).send().await.unwrap().error_for_status().unwrap();
        store
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_whole_suite_passes() {
    let server = Server::start();
    let store = server.bucket(|builder| builder).await;
    put_get_delete_list(&store).await;
    list_with_offset_exclusivity(&store).await;
    get_opts(&store).await;
    list_uses_directories_correctly(&store).await;
    list_with_delimiter(&store).await;
    rename_and_copy(&store).await;
    copy_if_not_exists(&store).await;
    copy_rename_nonexistent_object(&store).await;
    stream_get(&store).await;
    multipart(&store, &store).await;
    multipart_put_part_out_of_order(&store, &store).await;
    multipart_with_opts(&store, &store).await;
    multipart_race_condition(&store, true).await;
    multipart_out_of_order(&store).await;
    put_get_attributes(&store).await;
    put_opts(&store, true).await;
    list_paginated(&store, &store).await;
    assert!(matches!(get_nonexistent_object(&store, None).await, Err(object_store::Error::NotFound { .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_passes_with_unsigned_payloads_checksums_and_encryption() {
    let server = Server::start();
    let store = server
        .bucket(|builder| {
            let builder = builder.with_config("aws_server_side_encryption".parse().unwrap(), "AES256");
            builder.with_unsigned_payload(true).with_checksum_algorithm(Checksum::SHA256)
        })
        .await;
    put_get_delete_list(&store).await;
    stream_get(&store).await;
    multipart(&store, &store).await;
}
