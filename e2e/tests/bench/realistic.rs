//! Many teams on one Gateway, with certificates, policies and endpoints that change. Then four
//! times as much of everything.

use std::{
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use crate::{
    race::{KINDS, Race},
    tenant::{APPLICATIONS, Tenant},
    *,
};

const TENANTS_FOR_EACH_POD: usize = 10;
const TENANTS_FOR_EACH_CHANGE_A_SECOND: usize = 5;
const CHURN_TIME: Duration = Duration::from_secs(15);

/// Beside the shared one, which is `g0`. Each loses one object, since a heal that repeats is delayed.
const SMALL_GATEWAYS: usize = 21;

const MOST_MEBIBYTES: f64 = 96.0;
const MOST_GROWTH: f64 = 4.5;

struct Cluster {
    bench: Bench,
    gateway: Gateway,
    tenants: Vec<Tenant>,
    /// How many times an EndpointSlice has been changed.
    changes: AtomicUsize,
}

pub fn run(table: &mut Table, divisor: usize) {
    let bench = Bench::watching_everything("realistic");
    create_all(&bench.gateways(1..SMALL_GATEWAYS + 1));
    let mut cluster = Cluster {
        gateway: bench.gateway("g0"),
        bench,
        tenants: Vec::new(),
        changes: AtomicUsize::new(0),
    };
    let usual = cluster.measure(table, 100 / divisor, divisor == 1);
    let large = cluster.measure(table, 400 / divisor, false);
    for ((what, usual), (_, large)) in usual.into_iter().zip(large) {
        table.add(
            format!("Four times the cluster: {what}"),
            large / usual,
            "x",
            (divisor == 1).then_some(MOST_GROWTH),
            format!("{large:.1} against {usual:.1}"),
        );
    }
}

impl Cluster {
    /// Grows to this many tenants. Returns the figures whose growth has a target.
    fn measure(
        &mut self,
        table: &mut Table,
        tenants: usize,
        has_targets: bool,
    ) -> [(&'static str, f64); 4] {
        const CREATION: &str = "peak memory while it is created";
        const PEAK: &str = "peak memory from a cold start on";
        const COLD_START: &str = "CPU for a cold start";
        const ALONE: &str = "CPU for a cold start, before the proxies reconnect";
        let target = |limit| has_targets.then_some(limit);
        let row = |what: &str| format!("Realistic, {} routes: {what}", tenants * APPLICATIONS);
        let mut clients = self.connect(tenants / TENANTS_FOR_EACH_POD);
        self.grow(tenants);
        let (bench, limit) = (&self.bench, target(MOST_MEBIBYTES));
        table.add_peak(row(CREATION), &bench.memory(), limit);
        bench.assert_nothing_refused();

        table.measure(|table| {
            bench.while_stopped(|| ());
            bench.wait_idle();
            let cpu = cpu_at_rest(&bench.controller());
            table.add(row(ALONE), cpu, "s", None, String::new());
            clients.reconnect(bench);
            bench.wait_idle();
            let cpu = cpu_at_rest(&bench.controller());
            table.add(row(COLD_START), cpu, "s", None, String::new());

            let missed = self.changes_missed_by(&clients);
            self.while_endpoints_change(|| {
                let (cores, detail) = self.cores_in_use(&clients);
                let what = "CPU while endpoints change";
                table.add(row(what), cores, "cores", target(0.1), detail);
                for (what, samples) in self.heals() {
                    let (ratio, detail) = race::ratio(&samples, 0.5);
                    table.add(row(what), ratio, "x", target(3.0), detail);
                }
            });
            wait_until("every change to arrive", || {
                self.changes_missed_by(&clients) <= missed
            });

            // The busiest start: endpoints change, the pods come back, and then all are replaced.
            self.while_endpoints_change(|| {
                bench.while_stopped(|| ());
                clients.reconnect(bench);
                clients.start_again(bench);
            });
            table.add_peak(row(PEAK), &bench.memory(), limit);
        });
        [CREATION, PEAK, ALONE, COLD_START].map(|what| (what, table.result(&row(what)).unwrap()))
    }

    /// Gives the shared Gateway so many pods.
    fn connect(&self, pods: usize) -> Clients {
        let deployment = json!({ "replicas": pods });
        let parameters = json!({ "provider": { "kubernetes": { "envoyDeployment": deployment } } });
        self.gateway.set_parameters(merged(podless(), parameters));
        let open_to_all = json!({ "allowedListeners": { "namespaces": { "from": "All" } } });
        self.gateway.apply(json!({ "spec": open_to_all }));
        Clients::of_one(&self.bench, &self.gateway, pods)
    }

    fn grow(&mut self, tenants: usize) {
        for index in self.tenants.len()..tenants {
            let tenant = Tenant::new(&self.bench, index);
            api::apply("Namespace", "", &tenant.namespace, json!({}));
            create_all(&tenant.objects(&self.gateway));
            self.tenants.push(tenant);
        }
    }

    /// Only its difference over a time means something.
    fn changes_missed_by(&self, clients: &Clients) -> isize {
        let changes = self.changes.load(Ordering::Relaxed);
        changes.cast_signed() - clients.endpoint_updates().cast_signed()
    }

    fn while_endpoints_change(&self, action: impl FnOnce()) {
        let is_over = AtomicBool::new(false);
        let (tenants, changes) = (&self.tenants, &self.changes);
        std::thread::scope(|scope| {
            scope.spawn(|| change_endpoints(tenants, changes, &is_over));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
            is_over.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
    }

    /// For the full rate of changes, so that falling behind does not look cheap.
    fn cores_in_use(&self, clients: &Clients) -> (f64, String) {
        let controller = self.bench.controller();
        let (cpu, updates) = (controller.cpu_seconds(), clients.endpoint_updates());
        std::thread::sleep(CHURN_TIME);
        let arrived = clients.endpoint_updates() - updates;
        let for_each = (controller.cpu_seconds() - cpu) / arrived as f64;
        let each_second = self.tenants.len() / TENANTS_FOR_EACH_CHANGE_A_SECOND;
        let detail = format!("{arrived} changes arrived in {CHURN_TIME:?}");
        (for_each * each_second as f64, detail)
    }

    fn heals(&self) -> [(&'static str, Vec<[f64; 2]>); 2] {
        let mut race = Race::start(&self.bench, SMALL_GATEWAYS + KINDS.len());
        let small = (1..=SMALL_GATEWAYS).map(|round| race.run(round)).collect();
        let rounds = (SMALL_GATEWAYS + 1..).take(KINDS.len());
        let shared = rounds.map(|round| race.run_against(0, round)).collect();
        [
            ("a heal of a small Gateway, median", small),
            ("a heal of the shared Gateway, median", shared),
        ]
    }
}

/// At a steady pace, whatever the answers. Each change is to the next slice.
fn change_endpoints(tenants: &[Tenant], changes: &AtomicUsize, is_over: &AtomicBool) {
    // Past the numbers that any slice starts with.
    const FIRST_NUMBER: usize = 1_000_000;
    let each_second = tenants.len() / TENANTS_FOR_EACH_CHANGE_A_SECOND;
    let pause = Duration::from_secs(1).div_f64(each_second as f64);
    let (mut due, mut requests) = (Instant::now(), Vec::new());
    while !is_over.load(Ordering::Relaxed) {
        let change = changes.fetch_add(1, Ordering::Relaxed);
        let application = change / tenants.len() % APPLICATIONS;
        let slice = tenants[change % tenants.len()].slice(application, FIRST_NUMBER + change);
        requests.push(api::RUNTIME.spawn(async move {
            let patch = json!({ "endpoints": slice["endpoints"] });
            api::send("PATCH", &api::url_of(&slice), "merge-patch+json", &patch).await
        }));
        due += pause;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    for request in requests {
        api::RUNTIME.handle().block_on(request).unwrap().unwrap();
    }
}
