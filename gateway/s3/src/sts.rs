//! STS: GetCallerIdentity, GetSessionToken and AssumeRole. A role is a user: `role/NAME` has NAME's rights.

use http::HeaderMap;
use nunatak_auth::policy::{Kind, Policy};
use nunatak_auth::{
    Access, AuthError, Caller, Directory, Payload, Principal, Query, RequestBody, SessionKeys, SessionTerms,
};
use nunatak_meta::{Millis, iso_time};

use crate::error::{Error, Result};
use crate::reply::{Response, Xml};
use crate::{Incoming, S3Front};

const NAMESPACE: Option<&str> = Some("https://sts.amazonaws.com/doc/2011-06-15/");
const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_POLICY_BYTES: usize = 2048;
const HOUR: i64 = 3600;

impl S3Front {
    pub async fn handle_sts(&self, request: Incoming, body: impl nunatak_auth::WireBody) -> Response {
        let request_id = request.request_id.clone();
        serve(&self.shared.directory, request, RequestBody::new(body, Payload::plain())).await.unwrap_or_else(
            |error| {
                let mut xml = Xml::in_namespace("ErrorResponse", NAMESPACE);
                let side = if error.status.is_server_error() { "Receiver" } else { "Sender" };
                xml.nest("Error", |xml| {
                    _ = xml.field("Type", side).field("Code", error.code).field("Message", error.message)
                });
                xml.field("RequestId", request_id);
                xml.respond(error.status, HeaderMap::new())
            },
        )
    }
}

async fn serve(directory: &Directory, request: Incoming, mut body: RequestBody) -> Result<Response> {
    let Incoming { parts, query, signature, connection, request_id } = request;
    let signature = signature?
        .ok_or_else(|| Error::new(403, "MissingAuthenticationToken", "the request is not signed"))?;
    let body = body.collect(MAX_BODY_BYTES).await?;
    let principal = match signature.verify(directory, &parts, &query, &body).await {
        Err(error @ (AuthError::UnknownAccessKey | AuthError::InvalidToken)) => {
            return Err(Error::new(403, "InvalidClientTokenId", error.to_string()));
        }
        principal => principal?,
    };
    let caller = Caller::new(Some(principal.clone()), connection, &parts.headers, directory.env().now());
    let form = Query([query.0, Query::parse(&String::from_utf8_lossy(&body)).0].concat());
    crate::naming::note_sts(form.get("Action"));
    let is_unbuilt = |name: &str| {
        ["PolicyArns.", "Tags.", "SerialNumber", "TokenCode"].iter().any(|start| name.starts_with(start))
    };
    if let Some((name, _)) = form.0.iter().find(|(name, _)| is_unbuilt(name)) {
        return Err(Error::not_implemented(format_args!("the parameter {name}")));
    }

    let mut xml;
    match form.get("Action").unwrap_or_default() {
        "GetCallerIdentity" => {
            xml = Xml::in_namespace("GetCallerIdentityResponse", NAMESPACE);
            xml.nest("GetCallerIdentityResult", |xml| {
                xml.field("Arn", principal.arn())
                    .field("UserId", principal.id())
                    .field("Account", principal.account());
            })
        }
        "GetSessionToken" if principal.is_temporary() => {
            return Err(Error::denied("temporary keys cannot call GetSessionToken"));
        }
        "GetSessionToken" => {
            let expires = expiry(&form, caller.time, 12 * HOUR, 36 * HOUR)?;
            let keys = directory
                .issue_keys(&principal, &principal.user().name, principal.terms_until(expires))
                .await?;
            xml = Xml::in_namespace("GetSessionTokenResponse", NAMESPACE);
            xml.nest("GetSessionTokenResult", |xml| credentials(xml, &keys))
        }
        "AssumeRole" => {
            let keys = assume_role(directory, &caller, &principal, &form).await?;
            xml = Xml::in_namespace("AssumeRoleResponse", NAMESPACE);
            xml.nest("AssumeRoleResult", |xml| {
                credentials(xml, &keys);
                xml.nest("AssumedRoleUser", |xml| {
                    _ = xml.field("Arn", keys.principal.arn()).field("AssumedRoleId", keys.principal.id())
                });
            })
        }
        other => return Err(Error::not_implemented(format_args!("the action {other}"))),
    }
    .nest("ResponseMetadata", |xml| _ = xml.field("RequestId", request_id));
    Ok(xml.ok(HeaderMap::new()))
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::new(400, "ValidationError", cause)
}

fn expiry(form: &Query, now: Millis, default: i64, most: i64) -> Result<Millis> {
    let seconds = form.get("DurationSeconds").map_or(Some(default), |text| text.parse().ok());
    let seconds = seconds.filter(|seconds| (900..=most).contains(seconds));
    Ok(now + 1000 * seconds.ok_or_else(|| invalid(format!("DurationSeconds is from 900 to {most}")))?)
}

fn credentials(xml: &mut Xml, keys: &SessionKeys) {
    xml.nest("Credentials", |xml| {
        xml.field("AccessKeyId", &keys.access_key).field("SecretAccessKey", &keys.secret_key);
        xml.field("SessionToken", &keys.token).optional("Expiration", keys.principal.expires().map(iso_time));
    });
}

async fn assume_role(
    directory: &Directory,
    caller: &Caller,
    principal: &Principal,
    form: &Query,
) -> Result<SessionKeys> {
    let arn = form.get("RoleArn").unwrap_or_default();
    let named = arn.strip_prefix("arn:aws:iam::").and_then(|rest| rest.split_once(":role/"));
    let (account, name) =
        named.ok_or_else(|| invalid("RoleArn has the form arn:aws:iam::ACCOUNT:role/USER"))?;
    let is_plain = |name: &&str| {
        (2..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c))
    };
    let session = form.get("RoleSessionName").filter(is_plain);
    let session = session
        .ok_or_else(|| invalid("RoleSessionName has 2 to 64 letters, digits and signs from _+=,.@-"))?;
    let policy = form.get("Policy");
    if let Some(policy) = policy {
        if policy.len() > MAX_POLICY_BYTES {
            return Err(invalid("a session policy has at most 2048 characters"));
        }
        Policy::parse(policy, Kind::Identity)
            .map_err(|error| Error::new(400, "MalformedPolicyDocument", error.to_string()))?;
    }
    let expires = expiry(form, caller.time, HOUR, 12 * HOUR)?;

    let access = Access::new("sts:AssumeRole", arn, account);
    if principal.is_narrowed() {
        return Err(Error::denied(
            "a session with a policy cannot assume a role, which would shed that policy",
        ));
    }
    // A session needs a policy's leave even for its own role, or it could renew itself for ever.
    let is_itself =
        principal.user().name == name && !principal.is_temporary() && !caller.is_explicitly_denied(&access);
    let role = directory.user(name).await?.filter(|role| role.account == account);
    if !role.is_some_and(|role| {
        is_itself || caller.may(&access) && (principal.user().owns_account || !role.owns_account)
    }) {
        return Err(Error::denied(format!("{} may not assume {arn}", principal.arn())));
    }
    let terms = SessionTerms {
        expires,
        role_session: Some(session.into()),
        policy: policy.map(Into::into),
        table: None,
    };
    Ok(directory.issue_keys(principal, name, terms).await?)
}
