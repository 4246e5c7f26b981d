//! Runs futures where their work arises. For a small request, waking another thread costs more than sending it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::task::AtomicWaker;

/// A future that keeps waking itself goes back to the scheduler after so many polls.
const MOST_POLLS: usize = 8;

/// A waker that spares its task those wake-ups that someone is about to attend to anyway.
#[derive(Default)]
struct Signal {
    task: AtomicWaker,
    is_woken: AtomicBool,
    attendants: AtomicUsize,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        if self.attendants.load(Ordering::SeqCst) == 0 {
            self.task.wake();
        }
    }
}

impl Signal {
    /// Wakes the task afterwards, if a wake-up is left over.
    fn attend<T>(&self, work: impl FnOnce() -> T) -> T {
        self.attendants.fetch_add(1, Ordering::SeqCst);
        let outcome = work();
        self.attendants.fetch_sub(1, Ordering::SeqCst);
        if self.is_woken.load(Ordering::SeqCst) {
            self.task.wake();
        }
        outcome
    }

    fn poll_until_calm<T>(self: &Arc<Self>, mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        let waker = Waker::from(Arc::clone(self));
        for _ in 0..MOST_POLLS {
            self.is_woken.store(false, Ordering::SeqCst);
            let outcome = poll(&mut Context::from_waker(&waker));
            if outcome.is_ready() || !self.is_woken.load(Ordering::SeqCst) {
                return outcome;
            }
        }
        Poll::Pending
    }
}

/// Polls `future` again at once when it is woken while it runs. Tokio would take that for a yield, and call in another
/// thread.
pub async fn without_yielding<F: Future>(future: F) -> F::Output {
    let (mut future, signal) = (pin!(future), Arc::new(Signal::default()));
    poll_fn(|task| {
        signal.task.register(task.waker());
        signal.attend(|| signal.poll_until_calm(|context| future.as_mut().poll(context)))
    })
    .await
}

/// A future with a task of its own, which whoever gives it work may also run.
#[derive(Clone)]
pub(crate) struct SharedTask {
    future: Arc<Mutex<Option<BoxFuture<'static, ()>>>>,
    signal: Arc<Signal>,
}

impl SharedTask {
    pub fn new(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { future: Arc::new(Mutex::new(Some(future.boxed()))), signal: Arc::default() }
    }

    /// What to spawn. Dropping that drops the future.
    pub fn drive(&self) -> impl Future<Output = ()> + use<> {
        struct Driven(SharedTask);
        impl Drop for Driven {
            fn drop(&mut self) {
                self.0.lock().take();
            }
        }
        let driven = Driven(self.clone());
        poll_fn(move |task| {
            let Driven(shared) = &driven;
            shared.signal.task.register(task.waker());
            shared.signal.attend(|| shared.poll(&mut shared.lock()))
        })
    }

    /// Runs the future here after `prompt`, unless another thread is at it.
    pub fn run_after<T>(&self, prompt: impl FnOnce() -> T) -> T {
        self.signal.attend(|| {
            let outcome = prompt();
            if self.future.try_lock().map_or(true, |mut future| self.poll(&mut future).is_ready()) {
                self.signal.is_woken.store(true, Ordering::SeqCst);
            }
            outcome
        })
    }

    fn poll(&self, future: &mut Option<BoxFuture<'static, ()>>) -> Poll<()> {
        let Some(running) = future else { return Poll::Ready(()) };
        self.signal.poll_until_calm(|context| running.as_mut().poll(context)).map(|()| *future = None)
    }

    fn lock(&self) -> MutexGuard<'_, Option<BoxFuture<'static, ()>>> {
        self.future.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for SharedTask {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("SharedTask")
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    fn echo() -> (SharedTask, mpsc::UnboundedSender<u32>, mpsc::UnboundedReceiver<u32>) {
        let ((ask, mut asked), (answer, answered)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let task = SharedTask::new(async move {
            while let Some(number) = asked.recv().await {
                answer.send(number).unwrap();
            }
        });
        (task, ask, answered)
    }

    #[tokio::test]
    async fn work_is_done_by_whoever_prompts_it_or_else_by_the_task_which_ends_with_the_future() {
        let (task, ask, mut answered) = echo();
        let driver = tokio::spawn(task.drive());
        task.run_after(|| ask.send(1)).unwrap();
        assert_eq!(answered.try_recv(), Ok(1));
        ask.send(2).unwrap();
        assert_eq!(answered.recv().await, Some(2));
        task.run_after(|| drop(ask));
        driver.await.unwrap();
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn no_wake_up_is_lost_between_threads() {
        let (task, ask, mut answered) = echo();
        tokio::spawn(task.drive());
        let asking = without_yielding(async {
            for round in 0..20_000 {
                ask.send(round).unwrap();
                task.run_after(|| ask.send(round)).unwrap();
                assert_eq!([answered.recv().await, answered.recv().await], [Some(round); 2]);
            }
        });
        tokio::time::timeout(std::time::Duration::from_secs(120), asking).await.unwrap();
    }
}
