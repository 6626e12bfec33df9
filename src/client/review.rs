//! TokenReviews.

use k8s_openapi::api::authentication::v1::TokenReview;
use kube::{Resource, api::PostParams, core::Request};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    error::{Error, Result},
    gate::Client,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenReviewStatus {
    pub authenticated: bool,
    pub error: String,
    pub audiences: Vec<String>,
    pub user: User,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Extra {
    #[serde(rename = "authentication.kubernetes.io/pod-uid")]
    pub pod_uids: Vec<String>,
}

impl Client {
    /// A review stores nothing, so any replica may ask for one.
    pub(crate) async fn review_token(
        &self,
        token: &str,
        audience: &str,
    ) -> Result<TokenReviewStatus> {
        let review = json!({ "spec": { "token": token, "audiences": [audience] } });
        let request = Request::new(TokenReview::url_path(&(), None))
            .create(&PostParams::default(), review.to_string().into_bytes())?;
        // As JSON first: kube logs an answer that does not decode, and this one holds the token.
        let answer: Value = self.send(request).await?;
        TokenReviewStatus::deserialize(&answer["status"])
            .map_err(|error| Error::Transport(error.to_string()))
    }
}
