//! The calls to one project's queues in one location.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use google_cloud_auth::credentials::anonymous;
use google_cloud_gax::error::Error;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Page, Queue, Task};
use crate::broker::not_found;
use crate::cloud::google::{self, Endpoint, GoogleConfig, GoogleError, Rest, read_json};
use crate::config::{ConfigTable, Connection};
use crate::guard::Approved;
use crate::model::{Failure, FailureKind};
use crate::net::{self, Network};

const CLOUD_TASKS: &str = "https://cloudtasks.googleapis.com";
pub const LARGEST_PAGE: usize = 1000;
/// A location holds 1,000 queues unless its quota is raised.
const MOST_QUEUES: usize = 20_000;
/// Pages may be short or empty, and each costs the same quota.
const MOST_PAGES: usize = 50;

pub struct CloudTasksConfig {
    credentials: GoogleConfig,
    endpoint: Option<String>,
}

impl CloudTasksConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        Ok(Self {
            credentials: GoogleConfig::read(table)?,
            endpoint: table.get("endpoint")?.map(|Endpoint(url)| url),
        })
    }
}

pub struct Client {
    pub rest: Rest,
    /// The URL of the location's queues.
    pub queues: Url,
    /// Its resource name.
    pub location: String,
    pub is_emulated: bool,
    requests: AtomicUsize,
}

/// A call that changes something.
pub enum Write<'a> {
    SetPaused(bool),
    Run(&'a str),
    Delete(&'a str),
    Create(&'a Value),
}

impl Client {
    pub fn open(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let (config, url) = (CloudTasksConfig::read(&connection.table)?, &connection.url);
        let endpoint = config.endpoint.as_deref().unwrap_or(CLOUD_TASKS);
        let is_emulated =
            endpoint.starts_with("http://") && config.credentials.credentials_file.is_none();
        let credentials = if is_emulated {
            anonymous::Builder::new().build()
        } else {
            google::credentials(&config.credentials)?
        };
        let location = format!("projects/{}/locations{}", url.hosts.concat(), url.path);
        let queues = Url::parse(&format!("{endpoint}/v2beta3/{location}/queues"));
        let queues = queues
            .map_err(|error| Failure::usage(format!("the endpoint is not valid: {error}")))?;
        if !is_emulated {
            network.check_confidential(&queues)?;
        }
        let http =
            network.http()?.build().map_err(|error| Failure::usage(net::root_cause(&error)))?;
        Ok(Self {
            rest: Rest { http, credentials },
            queues,
            location,
            is_emulated,
            requests: AtomicUsize::new(0),
        })
    }

    pub fn take_requests(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }

    /// In the order of their ids.
    pub async fn queues(&self, deadline: Instant) -> Result<Vec<Queue>, Failure> {
        let query = [("readMask", Queue::FIELDS)];
        match self
            .list::<Queue>("cloudtasks.queues.list", &[], &query, MOST_QUEUES, deadline)
            .await?
        {
            (mut queues, true) => {
                queues.sort_by_cached_key(Queue::id);
                Ok(queues)
            }
            (_, false) => Err(Failure::other("the list of queues does not end")),
        }
    }

    pub async fn queue(&self, id: &str, deadline: Instant) -> Result<Queue, Failure> {
        let missing = || Failure::new(FailureKind::NotFound, "");
        let is_valid = crate::config::is_word(id, "-");
        let query = [("readMask", Queue::FIELDS)];
        let found = if is_valid {
            self.get("cloudtasks.queues.get", &[id], &query, deadline).await.map_err(Failure::from)
        } else {
            Err(missing())
        };
        match found {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                let known =
                    Vec::from_iter(self.queues(deadline).await.iter().flatten().map(Queue::id));
                Err(not_found("queue", id, known.iter(), "weir tasks"))
            }
            found => found,
        }
    }

    /// About `limit` tasks without their bodies, and whether those are all.
    pub async fn tasks(
        &self,
        queue: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<(Vec<Task>, bool), Failure> {
        let size = limit.min(LARGEST_PAGE).to_string();
        self.list(
            "cloudtasks.tasks.list",
            &[queue, "tasks"],
            &[("pageSize", &size)],
            limit,
            deadline,
        )
        .await
    }

    /// `None` if it is gone. Only the full view has its body.
    pub async fn task<T: DeserializeOwned>(
        &self,
        queue: &str,
        id: &str,
        is_full: bool,
        deadline: Instant,
    ) -> Result<Option<T>, Failure> {
        let (permission, view) = if is_full {
            ("cloudtasks.tasks.fullView", "FULL")
        } else {
            ("cloudtasks.tasks.get", "BASIC")
        };
        match self.get(permission, &[queue, "tasks", id], &[("responseView", view)], deadline).await
        {
            Err(error) if error.failure.kind == FailureKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// It is sent once, since the answer to a repeat would not tell what the first has done.
    pub async fn write(
        &self,
        _approved: &Approved,
        queue: &str,
        write: Write<'_>,
        deadline: Instant,
    ) -> Result<(), GoogleError> {
        let (permission, method, path, verb, body) = match write {
            Write::SetPaused(true) => {
                ("queues.pause", Method::POST, vec![queue], ":pause", json!({}))
            }
            Write::SetPaused(false) => {
                ("queues.resume", Method::POST, vec![queue], ":resume", json!({}))
            }
            Write::Run(id) => {
                ("tasks.run", Method::POST, vec![queue, "tasks", id], ":run", json!({}))
            }
            Write::Delete(id) => {
                ("tasks.delete", Method::DELETE, vec![queue, "tasks", id], "", Value::Null)
            }
            Write::Create(task) => {
                ("tasks.create", Method::POST, vec![queue, "tasks"], "", json!({"task": task}))
            }
        };
        let url = net::with_segments(&self.queues, &path).map_err(GoogleError::from)?;
        let mut request = self.rest.http.request(method, format!("{url}{verb}"));
        if !body.is_null() {
            request = request.json(&body);
        }
        google::call_once(
            &format!("cloudtasks.{permission}"),
            deadline,
            self.send::<Value>(request),
        )
        .await
        .map(drop)
    }

    async fn list<T: DeserializeOwned>(
        &self,
        permission: &str,
        path: &[&str],
        query: &[(&str, &str)],
        limit: usize,
        deadline: Instant,
    ) -> Result<(Vec<T>, bool), Failure> {
        let (mut items, mut token) = (vec![], String::new());
        for _ in 0..MOST_PAGES {
            let query = [query, &[("pageToken", &token)]].concat();
            let page: Page<T> = self.get(permission, path, &query, deadline).await?;
            items.extend(page.items);
            token = page.next_page_token;
            if token.is_empty() || items.len() >= limit {
                break;
            }
        }
        Ok((items, token.is_empty()))
    }

    async fn get<T: DeserializeOwned>(
        &self,
        permission: &str,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<T, GoogleError> {
        let url = net::with_segments(&self.queues, path).map_err(GoogleError::from)?;
        google::call(permission, deadline, || {
            self.send(self.rest.http.get(url.clone()).query(query))
        })
        .await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: reqwest::RequestBuilder,
    ) -> Result<T, Error> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        Ok(read_json(self.rest.send(request).await?).await?.0)
    }
}
