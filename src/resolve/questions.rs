//! What the controller finds out from others than the API server, for as long as some unit asks.

use std::{collections::HashMap, sync::Arc};

use super::dependencies::Token;

pub trait Question {
    type Answer: PartialEq;

    fn token(&self) -> Token;

    /// Such an answer replaces no better one.
    fn is_failure(answer: &Self::Answer) -> bool;
}

/// An answer is `None` while it is awaited.
pub struct Questions<Q: Question>(HashMap<Token, (Arc<Q>, Option<Q::Answer>)>);

impl<Q: Question> Default for Questions<Q> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Q: Question> Questions<Q> {
    pub fn get(&self, question: &Q) -> Option<&Q::Answer> {
        let (_, answer) = self.0.get(&question.token())?;
        answer.as_ref()
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Q>> {
        self.0.values().map(|(question, _)| question)
    }

    /// Gives the question back if it is new, and so has to be followed.
    pub fn want(&mut self, question: Q) -> Option<Arc<Q>> {
        let token = question.token();
        if self.0.contains_key(&token) {
            return None;
        }
        let question = Arc::new(question);
        self.0.insert(token, (question.clone(), None));
        Some(question)
    }

    /// One that was forgotten and is wanted again is another, with a follower of its own.
    pub fn wants(&self, question: &Arc<Q>) -> bool {
        let entry = self.0.get(&question.token());
        entry.is_some_and(|(wanted, _)| Arc::ptr_eq(wanted, question))
    }

    /// Returns whether that is news.
    pub fn put(&mut self, question: &Arc<Q>, new: Q::Answer) -> bool {
        let entry = self.0.get_mut(&question.token());
        let Some((_, old)) = entry.filter(|(wanted, _)| Arc::ptr_eq(wanted, question)) else {
            return false;
        };
        let replaces =
            |old: &Q::Answer| *old != new && (Q::is_failure(old) || !Q::is_failure(&new));
        let is_news = old.as_ref().is_none_or(replaces);
        if is_news {
            *old = Some(new);
        }
        is_news
    }

    pub fn forget(&mut self, token: Token) {
        self.0.remove(&token);
    }

    pub fn are_answered(&self) -> bool {
        self.0.values().all(|(_, answer)| answer.is_some())
    }
}
