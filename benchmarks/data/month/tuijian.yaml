# A model-written month on tuijian, a shopping app's recommendation pipeline (PyTorch, Airflow, Spark, FastAPI). Day 30 is yesterday.
conversations:
- day: 1
  branch: fix/user-features
  turns:
  - user: "build_user_features 昨晚又挂了，卡在 399/400 一个多小时然后失败，帮我看下"
  - {bash: "yarn logs -applicationId $APP_ID | grep -m2 -i lost", out: "ExecutorLostFailure (executor 17 exited caused by one of the running tasks) Reason: Container killed by YARN for exceeding physical memory limits. 12.4 GB of 12 GB physical memory used."}
  - agent: "有一个 executor 超内存被杀了，重试四次都是同一个 task。"
  - user: "那加到 24g？"
  - agent: "先看一眼 key 的分布，其他 task 都是 40 秒左右跑完的。"
  - {bash: "spark-sql -f sql/top_keys.sql", out: "0\t61822410\n7731902\t9120\n5520117\t8874"}
  - agent: |
      是数据倾斜。未登录流量全部记成 `user_id = 0`，一天 6100 万行，`collect_list` 时都落到一个 partition。

      1. 加盐做两阶段聚合，保留这些行
      2. 聚合之前过滤掉游客，他们在线上走热门榜，本来也读不到这份特征
      3. 加内存，大概能撑到下次大促
  - user: "2，内存别动"
  - {edit: jobs/user_features.py, old: "events.groupBy(\"user_id\")", new: "events.where(F.col(\"user_id\") != 0).groupBy(\"user_id\")"}
  - agent: "改好了，11 分钟跑完。别的按用户 group by 的 job 也会遇到同样的问题。"
- day: 2
  branch: feat/ranker
  turns:
  - user: "ranker 的样本现在是全量历史，训一次九个小时，受不了"
  - {bash: "python -m tuijian.train.sweep --param window_days --values 30,60,180", out: "30  gauc=0.6712  1h50m\n60  gauc=0.6716  3h31m\n180 gauc=0.6698  9h04m"}
  - agent: "30 和 60 基本没差别，180 反而更差，应该是换季商品的影响。"
  - user: "那就取最近 30 天。另外负样本呢，要不要也从全库随机抽一些？"
  - agent: "召回模型需要，精排不建议。精排线上见到的都是召回筛过的候选，随机商品太好区分，离线指标会虚高，而模型学不到细的差别。我会只用曝光未点击，降采样到 1:8，预测时再校准回来。"
  - user: "行"
  - {edit: conf/ranker.yaml, old: "window_days: null", new: "window_days: 30\nneg_ratio: 8"}
  - agent: "配置已更新，校准放在 `models/calibrate.py`。"
  - user: "校准具体怎么算的，排序又不看绝对值"
  - agent: |
      只按点击率排序的话确实不影响，因为变换是单调的。公式是：

      ```python
      q = p / (p + (1 - p) / w)  # w 是负样本保留比例
      ```

      需要它的地方有两个：

      1. **监控**。预估均值和真实点击率放在一张图上，不还原的话两条线永远差一截，看不出漂移。
      2. **和别的分数相乘**。一旦要乘价格或者转化率，绝对值就会改变顺序。

      `w` 是每次生成样本时按实际数量算出来的，不用手填。
- day: 2
  turns:
  - user: "ruff is red on main, fix pls"
  - {bash: "ruff check .", fails: "jobs/item_features.py:4:8: F401 `os` imported but unused\nserving/app.py:61:101: E501 Line too long (108 > 100)"}
  - {bash: "ruff check --fix . && ruff format .", out: "1 file reformatted"}
  - agent: "Dropped an unused import and wrapped one line. Clean now."
- day: 3
  branch: feat/serving
  turns:
  - user: "The app team says the home feed is sometimes just blank. Can you see what /recommend does when things get slow?"
  - {bash: "rg -n 'await|timeout' serving/recommend.py", out: "44: cands = await recall(user)\n52: scores = await rank(user, cands)"}
  - agent: "There is no deadline anywhere. If scoring stalls, the gateway hangs up at 300 ms and the client renders nothing. That was 0.4% of requests yesterday."
  - user: "what are the choices"
  - agent: |
      - **A.** Return 503 and let the client retry. Simple, but it adds load exactly when we're slow.
      - **B.** Give the ranker 120 ms, then serve candidates in recall order with `degraded: true`.
      - **C.** Keep each user's previous response and replay it. Costs about 9 GB of Redis, and people see the same page twice.
  - user: "B. And while you're in that schema: old Android builds parse it strictly and will be around for years. You can add fields, but never rename or remove one. Anything else needs a /v2."
  - {edit: serving/recommend.py, old: "await rank(user, cands)", new: "await asyncio.wait_for(rank(user, cands), settings.rank_timeout)"}
  - agent: "Done. `degraded` is a new optional field and the existing ones are untouched."
  - user: "walk me through what happens to the request that timed out, does it keep burning cpu?"
  - agent: |
      Partly. There are three cases:

      1. **Still queued for the executor.** The future is cancelled and the work never starts. This is the common case under load, and the one that matters, because it lets the queue drain.
      2. **Building the input tensors.** We check for cancellation between feature groups, so it stops within a millisecond or two.
      3. **Inside the forward pass.** Python can't interrupt that. It runs to the end and the result is thrown away.

      In all three the caller already has its response. The list still goes through the remaining steps, so from the client's side it has the usual shape and length, just a less personal order.

      I added `rec_degraded_total` to the metrics, and two tests: one with a fake ranker that sleeps past the deadline, and one that checks a normal request doesn't set the flag.
- day: 4
  branch: feat/ann
  turns:
  - user: "Brute force over 4M item vectors isn't going to work. Milvus? Something else?"
  - agent: |
      For 4M vectors of 64 dimensions, rebuilt once a night, I'd compare two setups:

      | | FAISS in the API process | Milvus |
      |---|---|---|
      | Query | about 3 ms | about 10 ms with the hop |
      | Updates | swap a file | live inserts |
      | To operate | nothing new | etcd, object storage, query nodes |
      | Memory | a copy in every pod | shared |

      Live inserts are the real advantage of Milvus, but our item vectors only change when the towers are retrained, so we wouldn't use them. The catch with FAISS is memory: pods are limited to 2 GB, so the index has to be compressed, and that will cost some recall. I can measure how much before you decide.
  - user: "I'm the only one on call and I'm not babysitting etcd. measure it"
  - {bash: "python -m tuijian.index.bench --queries 10000", out: "IVF4096,PQ16 nprobe=32 recall@200=0.89 p99=3.1ms 110MB"}
  - agent: "IVF-PQ with nprobe 32 keeps 89% of the exact top 200 in 110 MB."
  - user: "good enough, go"
  - {write: tuijian/index/build.py, text: "import faiss\n\ndef build(vecs):\n    index = faiss.index_factory(64, 'IVF4096,PQ16', faiss.METRIC_INNER_PRODUCT)\n    index.train(vecs)\n    index.add(vecs)\n    return index\n"}
  - agent: "The builder is in, and the server loads the file at startup."
- day: 4
  turns:
  - user: "把 utils2.py 改名叫 io_utils.py，import 一起改"
  - {bash: "git mv tuijian/utils2.py tuijian/io_utils.py && rg -l utils2 | xargs sed -i s/utils2/io_utils/g && pytest -q", out: "84 passed in 21.3s"}
  - agent: "改了 6 处 import，测试通过。"
- day: 5
  turns:
  - user: |
      two-tower training is fine on the dev box but dies in the Airflow pod after a few hundred steps
      RuntimeError: DataLoader worker (pid 212) is killed by signal: Bus error.
  - agent: "I'll compare the two environments."
  - {bash: "kubectl -n rec exec train-towers -- df -h /dev/shm", out: "shm 64M 64M 0 100% /dev/shm"}
  - agent: "Workers hand batches over through shared memory, and the pod only has the default 64 MB."
  - user: "num_workers=0 then?"
  - agent: "That works, but an epoch goes from 14 to 70 minutes. Better to mount a memory-backed emptyDir at /dev/shm. It's set per pod, so any other training task will need it too."
  - user: "ok 8Gi"
  - {edit: dags/pods.py, old: "volumes=[]", new: "volumes=[shm_volume('8Gi')]"}
  - agent: "It got through a full epoch."
  - user: "unrelated, how do I get a small dataset on my laptop? I'm on a train tomorrow"
  - {bash: "python -m tuijian.tools.sample --by-user 0.002 --days 3 --out data/mini", out: "wrote 412,906 rows (58 MB)"}
  - agent: "It's in `data/mini`. It samples whole users, so click sequences stay intact."
- day: 6
  branch: feat/rerank
  turns:
  - user: "用户反馈刷来刷去都是那几个东西，而且一屏全是同一家店"
  - {bash: "python -m tuijian.tools.feed_stats --dt yesterday", out: "repeat_impression_rate=0.37\nmax_same_shop_top10 p90=6"}
  - agent: "两个问题都存在：37% 的曝光是重复的，前十位里同店商品 p90 有 6 个。目前精排之后没有任何去重和打散。"
  - user: "怎么做比较省事"
  - agent: "去重可以给每个用户存一个 Redis sorted set，score 是曝光时间。打散有两条路：DPP 效果好但不好解释；滑动窗口规则简单，运营也看得懂。"
  - user: "滑窗。每十个里同店最多两个，这是跟商家运营谈好的，以后不管加什么坑位都得守。看过的 7 天内不再出"
  - {write: serving/rerank.py, text: "SEEN_TTL_HOURS = 168\nWINDOW = 10\nMAX_PER_SHOP = 2\n"}
  - agent: "两条都加上了，回放里重复率降到 2%。"
  - user: "被挤掉的那些是直接丢了吗"
  - agent: |
      没丢，只是往后顺延。流程是这样的：

      - 按精排分从高到低取候选，放得进当前窗口就放
      - 放不进的进等待队列，窗口每滑一格，先看队列头部能不能放
      - 候选用完了队列里还有剩的，就留到下一页

      拿昨天的一万个请求回放：

      | | 改前 | 改后 |
      |---|---|---|
      | 前十位店铺数 | 4.8 | 7.9 |
      | 前十位类目数 | 3.1 | 4.0 |
      | 平均精排分 | 0.081 | 0.077 |

      分数略降是预期内的，整个重排耗时不到 1 毫秒。
- day: 7
  turns:
  - user: "加了停留时长特征以后 loss 跑到三千多步变 nan，每次步数还不一样"
  - agent: "先怀疑混合精度，我关掉 AMP 试一次。"
  - {bash: "python -m tuijian.train.ranker amp=false max_steps=6000", fails: "step 4118 loss=nan\nRuntimeError: Function 'BinaryCrossEntropyWithLogitsBackward0' returned nan values in its 0th output."}
  - user: "还是一样啊，lr 太大？"
  - {bash: "python -m tuijian.tools.describe dwell_ms", out: "min=-3599012 p50=4210 max=1800000 negative=312"}
  - agent: "跟 AMP 和 lr 都没关系。`dwell_ms` 是客户端两个时间戳相减，手机校时会减出负数，过 `log1p` 就是 nan。一天只有三百来条，所以 shuffle 之后出现的位置不固定。可以丢掉这些行，也可以截断。"
  - user: "点击是真的，别丢"
  - {edit: tuijian/features/transforms.py, old: "torch.log1p(dwell)", new: "torch.log1p(dwell.clamp(min=0))"}
  - agent: "改成先 clamp 到 0 再取对数，AMP 开回来了，整个 epoch 正常。客户端上报的其他时长字段也是这么算出来的。"
- day: 8
  branch: fix/dags
  turns:
  - user: "Nothing ran in Airflow overnight. No failures, everything just sits in scheduled."
  - {bash: "airflow pools list", out: "default_pool | 16 slots | running 16 | queued 0"}
  - agent: "The pool is full. All 16 running tasks are `wait_for_events` sensors from last week's cleared runs."
  - user: "but they aren't doing anything"
  - agent: "A poking sensor holds its slot while it sleeps, and the tasks that would produce its partition need a slot too, so they wait on each other. Raising the pool size only postpones it. Sensors should use `mode=\"reschedule\"` with a timeout."
  - user: "do that for all of them. also when should the daily run start? midnight is pointless"
  - {edit: dags/daily.py, old: "poke_interval=60", new: "poke_interval=300, mode=\"reschedule\", timeout=4 * 3600"}
  - agent: "The event partition usually lands around 01:30, so I'd start at 02:00 Shanghai time."
  - user: "fine"
  - agent: "Set. The queue is draining."
  - user: "give me a summary I can paste in the team channel"
  - agent: |
      **Recommendations were a day stale this morning**

      - **What happened:** last night's pipeline never started. Waiting tasks left over from cleared runs had taken every worker slot.
      - **Impact:** the API stayed up and kept serving the previous day's model and features. Products listed yesterday weren't recommended. No data was lost.
      - **Why nobody was paged:** nothing failed. The tasks were only queued, and we alert on failures.
      - **Fix:** waiting tasks now give their slot back between checks, and fail after four hours instead of waiting forever.
      - **Status:** the missed run is in progress and should finish early this afternoon.

      I kept the Airflow terms out, since most of the channel doesn't use it. Check the finish time before you post; it's my estimate from last week's runs.
- day: 8
  turns:
  - user: "给 /healthz 补个单测"
  - {write: tests/test_health.py, text: "def test_healthz(client):\n    assert client.get('/healthz').status_code == 200\n"}
  - {bash: "pytest -q tests/test_health.py", out: "1 passed in 0.8s"}
  - agent: "加好了，通过。"
- day: 9
  branch: fix/ab
  turns:
  - user: "数据分析那边说 AB 实验不对劲，六成用户同一天既出现在对照组又出现在实验组"
  - agent: "我先排除一下是不是埋点把组名写错了。"
  - {bash: "rg -n bucket serving/ab.py", out: "12: bucket = hash(f'{exp}:{user_id}') % 100"}
  - agent: "埋点没问题，是分桶用了 Python 内置 `hash()`。字符串的 hash 每个进程的种子都不同，请求落到不同 worker 就换组了。"
  - user: "设个 PYTHONHASHSEED 行不行"
  - agent: "线上能稳住，但 Spark SQL 里复算不出来。建议用 md5 取前八位再取模，两边结果一致。"
  - user: "好。之前的实验数据作废。还有 95 到 99 号桶是长期 holdout，年底算整体收益用的，任何实验都不许占"
  - {edit: serving/ab.py, old: "hash(f'{exp}:{user_id}') % 100", new: "int(md5(f'{layer}:{user_id}'.encode()).hexdigest()[:8], 16) % 100"}
  - agent: "已改，起了四个进程对比一万个用户，分组完全一致。"
  - user: "分得均匀吗，别又出幺蛾子"
  - agent: |
      用昨天的全部活跃用户验了三件事：

      - **均匀性**：100 个桶，最大的比平均多 0.6%，最小的少 0.5%，卡方检验 p = 0.41。
      - **层间独立**：召回层同一个桶里的用户，在精排层是均匀散开的，两层实验不会互相带偏。
      - **线上线下一致**：抽十万个用户，Python 和 Spark SQL 算出来的桶号全部相同。

      另外在 `tests/test_ab.py` 里写死了二十个用户的期望桶号，以后谁改了算法测试会直接红。上线那一刻所有人会重新分一次组，当天的数据不要用。
- day: 10
  turns:
  - user: "Web team reports that some recommended cards open a product-not-found page. Native apps are fine. Only recently listed items, apparently."
  - agent: "Could be delisted products still in the index. Do you have an example?"
  - user: "they requested 9007199254741300, which doesn't exist. our log says we sent 9007199254741301"
  - agent: "Then it isn't delisting. The new catalogue ids are above 2^53, and JavaScript rounds them in `JSON.parse`. The native clients read them as int64."
  - user: "can't change the type of item_id though"
  - agent: "Right. I'll add `item_id_str` beside it, and browsers should read that one."
  - {edit: serving/schemas.py, old: "    item_id: int", new: "    item_id: int\n    item_id_str: str"}
  - user: "thx. I also noticed you dumped the whole request in that debug line. Legal was clear: no device ids or raw search text in logs, at any level. request_id is enough to trace."
  - {edit: serving/app.py, old: "log.debug('req %s', req)", new: "log.debug('req %s', req.request_id)"}
  - agent: "Removed."
- day: 10
  turns:
  - user: "add type hints to io_utils"
  - {edit: tuijian/io_utils.py, old: "def read_json(path):", new: "def read_json(path: Path) -> dict[str, Any]:"}
  - {bash: "mypy tuijian/io_utils.py", out: "Success: no issues found in 1 source file"}
  - agent: "All five functions are annotated and mypy passes."
  - user: "anything non-obvious in there?"
  - agent: |
      Not much:

      - `read_json` and `read_yaml` return `dict[str, Any]`.
      - `chunked` is generic, `Iterable[T]` in and `Iterator[list[T]]` out.
      - `ensure_dir` was called with both strings and paths, so it takes `str | Path` and returns a `Path`.
      - `write_json` returns `None`.

      No behaviour changed, and I didn't need any `type: ignore` comments.
- day: 11
  turns:
  - user: "我们算的每日点击数跟 BI 看板对不上，每天差百分之几，有时多有时少，但一周加起来差不多"
  - {bash: "spark-sql -f sql/clicks_by_hour.sql", out: "hour  ours   bi\n12    21044  88310\n20    9315   140227\n4     88310  6102"}
  - agent: "总量没丢，整条曲线平移了八小时。集群默认是 UTC，我们用 `to_date(ts)` 切天，早上八点之前的点击都算到前一天了。"
  - user: "那在 SQL 里加 8 小时？"
  - agent: "有十几处，容易漏。我建议在 `get_spark()` 里统一把 `spark.sql.session.timeZone` 设成 Asia/Shanghai，自己 new SparkSession 的脚本都改成调它。"
  - user: "可以，然后把上周的重跑一下"
  - {bash: "scripts/backfill.sh user_features --from 05-04 --to 05-10 --max-active 2", out: "7 runs succeeded"}
  - agent: "补完了，现在和 BI 的差距在 0.1% 以内。并发只开了 2，再多会把共用的 YARN 队列占满。"
- day: 12
  branch: feat/item-ctr
  turns:
  - user: "加了 item_ctr_1d，离线 AUC 从 0.74 涨到 0.86！但是小流量上线点击率反而掉了"
  - agent: "单个特征涨这么多不太正常，我看看样本是怎么拼的。"
  - {bash: "rg -n 'join' jobs/samples.py", out: "38: imps.join(item_stats, ['item_id', 'dt'])"}
  - agent: |
      **这是特征穿越。** 样本和统计表按同一个 `dt` 关联，当天的 CTR 里已经包含了这条样本自己的点击。长尾商品一天只曝光几次，这个特征几乎就等于 label。线上只拿得到昨天的值，模型最依赖的信号就失效了。

      修法：
      - 统计类特征一律关联前一天的快照
      - 加一个断言，特征的产出时间必须早于曝光时间

      修完之后离线数字会掉回去，那才是真实水平。
  - user: "改吧，白高兴了。以后给我汇报模型效果别只贴整体 AUC，我要看 GAUC，而且新老用户分开列"
  - {edit: jobs/samples.py, old: "imps.join(item_stats, ['item_id', 'dt'])", new: "join_asof(imps, item_stats, 'item_id', lag_days=1)"}
  - {bash: "python -m tuijian.eval --ckpt runs/latest --slice user_tenure", out: "new gauc=0.6231 (+0.0040)\nold gauc=0.6790 (+0.0021)"}
  - agent: "新用户 0.6231（+0.0040），老用户 0.6790（+0.0021），还是有一点收益的。"
  - user: "其他特征有没有同样的毛病，都过一遍"
  - agent: |
      把 `conf/features.yaml` 里的 41 个都查了：

      | 类型 | 个数 | 结论 |
      |---|---|---|
      | 商品静态属性 | 14 | 没问题，不随行为变化 |
      | 请求上下文 | 6 | 没问题，直接取自曝光日志 |
      | 用户统计 | 17 | 没问题，原本读的就是 T-1 分区 |
      | 行为序列 | 3 | 没问题，按曝光时间截断过 |
      | 商品统计 | 1 | 就是刚修的这个 |

      又抽了两千条线上请求，把当时实际用的特征值和离线样本逐个比，一致率 99.7%，剩下的都是当天改过类目的商品。
- day: 13
  turns:
  - user: "I reran item_stats for a single day on staging and now the table ONLY has that day. 90 days gone."
  - {bash: "rg -n 'write' jobs/item_stats.py", out: "71: df.write.mode('overwrite').partitionBy('dt').parquet(out)"}
  - agent: "Spark's default overwrite is static: it clears the whole output directory before it writes. The nightly run appends, so this branch only runs with `--rerun`."
  - user: "prod has the same code??"
  - agent: "Yes, but nobody has rerun it there. I'll route the write through `write_partition()`, which sets partitionOverwriteMode to dynamic, and copy staging back from prod."
  - {edit: jobs/item_stats.py, old: "df.write.mode('overwrite').partitionBy('dt').parquet(out)", new: "write_partition(df, out)"}
  - user: "That was too close. From now on, before you delete or overwrite anything under the warehouse path, print the list of partitions and wait for my yes. Staging too."
  - agent: "Understood. The restore would only add the 90 missing days and replace none. Go ahead?"
  - user: "yes"
  - agent: "Restored, and row counts match prod."
- day: 13
  turns:
  - user: "训练进度条上把当前 lr 也显示出来"
  - {edit: tuijian/train/loop.py, old: "bar.set_postfix(loss=loss)", new: "bar.set_postfix(loss=loss, lr=sched.get_last_lr()[0])"}
  - agent: "加上了，显示在 loss 后面。"
- day: 14
  turns:
  - user: |
      staging 的服务起不来了：
      size mismatch for brand_emb.weight: copying a param with shape torch.Size([48211, 16]) from checkpoint, the shape in current model is torch.Size([48390, 16]).
  - agent: "模型结构是按 `vocab/latest` 建的，词表每天都在涨，而 checkpoint 是前天的。"
  - user: "多出来的行补零不就完了"
  - agent: "能启动，但结果是错的：词表按频次排序，每天的下标都会变，品牌会对到别人的向量上。\n\n方案一：改成 hash 分桶，不要词表，代价是有冲突。\n方案二：词表和 checkpoint 一起打包，加载时只认包里那份，没见过的值走 OOV。"
  - user: "二"
  - {edit: serving/loader.py, old: "load_vocab(ROOT / 'vocab/latest')", new: "load_vocab(bundle / 'vocab')"}
  - agent: "staging 起来了。"
  - user: "顺便问下，线上模型要是出问题怎么退回去"
  - {bash: "python -m tuijian.registry promote --env staging --to previous", out: "staging: b0513 -> b0512"}
  - agent: "刚在 staging 演示了一遍，线上把 env 换成 prod 就行。pod 一分钟内会自己重新加载，不用发版。"
- day: 15
  turns:
  - user: "make the list length a query param on the debug page, default 20"
  - {edit: serving/debug.py, old: "def debug_page(user_id: int):", new: "def debug_page(user_id: int, n: int = Query(20, ge=1, le=200)):"}
  - {bash: "pytest -q tests/test_debug.py", out: "3 passed in 1.1s"}
  - agent: "Added `n`. The page heading shows it too."
- day: 16
  branch: fix/tower-swap
  turns:
  - user: "CTR falls off a cliff for about twenty minutes early every morning and then recovers by itself. No errors. I pulled one feed from that window and it's tractor parts for someone who only buys cosmetics."
  - agent: "My first guess is the feature load leaving users half written. I'll line the dip up with the task log."
  - {bash: "python -m tuijian.tools.timeline --dt yesterday", out: "04:58 load_redis done\n05:41 publish_user_tower done\n06:03 publish_index done\nctr dip: 05:42-06:04"}
  - agent: "Wrong guess. The dip is exactly the gap between two publishes. In that gap the new user tower queries yesterday's item index. Every retrain produces a different embedding space, so the neighbours are effectively random."
  - user: "publish the index first?"
  - agent: "Same gap, other way round. They have to be swapped as one unit: upload both, write a manifest last, and have the server flip only when both are loaded."
  - user: "ok do it"
  - {edit: dags/daily.py, old: "publish_user_tower >> publish_index", new: "[upload_user_tower, upload_index] >> publish_manifest"}
  - agent: "Done. I swapped under load on staging and the overlap with the expected results stayed flat."
  - user: "what if a pod restarts in the middle of the upload"
  - agent: |
      It comes up on the previous pair. The sequence on the server is:

      1. Read `manifest.json`, which names both files and their checksums.
      2. Download them to a temporary directory and verify them.
      3. Load both, and run 20 canned queries as a smoke test.
      4. Replace a single reference to the `Retriever` object.

      The manifest is written with a rename, so a reader sees the old one or the new one and never half of each. Requests in flight hold on to the object they started with, and it's freed when the last of them finishes.

      If steps 2 or 3 fail, the pod keeps what it has and tries again on the next poll. Different pods can be on different days for up to a minute, which is harmless because each one is consistent with itself. A pod with nothing loaded yet doesn't report ready, so it gets no traffic.
- day: 17
  branch: feat/ann
  turns:
  - user: "长尾商品几乎召不回来，是双塔的问题还是索引的问题？"
  - {bash: "python -m tuijian.index.bench --queries 10000 --slice popularity", out: "head recall@200=0.95\ntail recall@200=0.61"}
  - agent: "主要是索引。暴力检索能找到它们，但量化误差在长尾上大得多，之前的平均数把这个盖住了。"
  - user: "pod 内存上周批到 8G 了，有别的选择吗"
  - {bash: "python -m tuijian.index.bench --factory HNSW32 --ef 64,128,256", out: "ef=64 tail=0.90 p99=1.9ms\nef=128 tail=0.97 p99=3.4ms\nef=256 tail=0.98 p99=6.8ms\nsize=2.1GB"}
  - agent: "可以换成不压缩的 HNSW32，efSearch 128 时长尾到 0.97，延迟差不多。热切换时新旧两份同时在内存里，约 4.2G，放得下。"
  - user: "换"
  - {edit: tuijian/index/build.py, old: "'IVF4096,PQ16'", new: "'HNSW32'"}
  - agent: "已切换，构建时间从 6 分钟变成 19 分钟。"
  - user: "头部商品会不会因此吃亏"
  - agent: |
      影响很小。同一批一万个用户，新旧索引各召回一次：

      - 头部商品占召回结果的比例从 71% 降到 63%
      - 至少被召回一次的商品从 38 万涨到 61 万
      - 用户第二天真实点击的商品，命中率从 21.4% 升到 23.0%

      少掉的那部分头部商品，本来就是因为近似误差才挤进来的，精确检索里并没有它们。最终露出多少还要看精排，长尾的统计特征比较稀疏，打分会偏保守，所以线上的变化会比这里小。
- day: 18
  turns:
  - user: "After the move to the bigger nodes p99 went from 60 to 400 ms. Same traffic, same image. How is a bigger machine slower?"
  - {bash: "kubectl -n rec exec deploy/rec-api -- cat /sys/fs/cgroup/cpu.stat", out: "nr_periods 88120\nnr_throttled 61377"}
  - agent: "The container is throttled in 70% of periods."
  - user: "we're at like 35% average cpu though"
  - agent: |
      The average hides it. PyTorch and FAISS size their thread pools from the **host's** core count, now 96, while the pod's quota is 4 CPUs. One forward pass wakes 96 threads, burns the quota in a few milliseconds, and the whole container is frozen until the next period.

      I'd set `OMP_NUM_THREADS=1` in the deployment and get parallelism from the four workers. Our batches are too small to gain from intra-op threads anyway.
  - user: "try it and load test"
  - {edit: deploy/api.yaml, old: "env: []", new: "env: [{name: OMP_NUM_THREADS, value: '1'}]"}
  - {bash: "locust -f perf/replay.py --headless -u 300 -r 30 -t 5m --host $STAGING_URL", out: "p50=21ms p99=48ms failures=0"}
  - agent: "p99 is 48 ms, better than before the move."
  - user: "would a GPU get it lower still?"
  - agent: "Barely. The forward pass is only 9 ms of that; most of the rest is fetching features. It would triple the serving bill to save about 6 ms."
  - user: "forget it then"
- day: 19
  turns:
  - user: "test_rerank.py 里那几个重复的 case 合成 parametrize"
  - {bash: "pytest -q tests/test_rerank.py", out: "9 passed in 0.6s"}
  - agent: "五个函数合成了一个，用例数不变。"
  - user: "对了，网关那边通知，整体超时要从 300 收到 200，我们这边有影响吗"
  - agent: "有。最坏情况下召回加取特征 70，精排等满 120，再加重排和序列化 25，已经超了，降级结果来不及返回。精排的上限可以收到 100（只剩 5 的余量），或者 80（按昨天的分布，降级比例从 0.1% 升到 0.3%）。"
  - user: "后面那个"
  - {edit: serving/settings.py, old: "rank_timeout: float = 0.12", new: "rank_timeout: float = 0.08"}
  - agent: "精排超时现在是 80 毫秒。"
- day: 20
  turns:
  - user: "新写的标题分词 UDF 本地好好的，提交到集群就报错"
  - {bash: "spark-submit --master yarn jobs/title_tokens.py", fails: "org.apache.spark.api.python.PythonException: Traceback (most recent call last):\n  File \"pyspark/serializers.py\", in loads\nModuleNotFoundError: No module named 'jieba'"}
  - user: "我明明 pip install 了"
  - agent: "那只装到了 driver 上。executor 用的是 `--archives` 带过去的环境包，还是上个月打的。依赖变了就要重新打包上传。"
  - {bash: "make spark-env && make push-env ENV=staging", out: "packed env.tar.gz (412 MB)\nuploaded"}
  - agent: "重新提交后跑通了。"
  - user: "好。还有个事，广告那边下周开始往 feed 里插推广商品，日志里 is_promoted=1。这些曝光和点击不能进任何训练样本，位置是花钱买的，不代表兴趣"
  - {edit: jobs/samples.py, old: "imps = read_impressions(dt)", new: "imps = read_impressions(dt).where('is_promoted = 0')"}
  - agent: "现有的样本 job 已经加上过滤。"
- day: 20
  turns:
  - user: "typo in the CLI help: 'recomend'"
  - {edit: tuijian/cli.py, old: "recomend", new: "recommend"}
  - agent: "Fixed. That was the only occurrence."
- day: 21
  turns:
  - user: "The ranker is still pushing the holiday-sale stuff, well after the sale ended. Any idea?"
  - {bash: "python -m tuijian.tools.describe label --by dt", out: "sale days: 5 of 30, 44% of positives"}
  - agent: "Five sale days supply 44% of the positives, and they stay in the training set for a month."
  - user: "could we downweight them? or just use less history"
  - {bash: "python -m tuijian.train.sweep --param window_days --values 7,14,30 --warm-start", out: "7  new=0.6204 old=0.6781\n14 new=0.6275 old=0.6832\n30 new=0.6233 old=0.6794"}
  - agent: "Downweighting means somebody maintains a promotions calendar. With a warm start from the previous model, the last 14 days wins for both new (0.6275) and returning users (0.6832). A single week is too thin."
  - user: "take the winner"
  - {edit: conf/ranker.yaml, old: "window_days: 30", new: "window_days: 14\nwarm_start: true"}
  - agent: "Applied from tonight's run. Training drops to about 50 minutes."
  - user: "does warm starting drift over time?"
  - agent: |
      It can. Things I checked by replaying the last three weeks one day at a time:

      - **Quality.** The warm-started chain stayed level with or above a from-scratch model on every day, for both user groups.
      - **Embedding norms.** They grew about 4% over the replay and were flattening out by the end, so weight decay is holding them.
      - **Changing ids.** Rows are copied across by key, not by position. New keys start from the OOV row.
      - **A bad day.** I corrupted one day's labels on purpose. The next two models were measurably worse and the third had recovered.

      Three weeks is a short replay, so this doesn't rule out slower drift. If the network's layers change there is nothing to copy from, and the trainer says so and starts from scratch, which takes roughly twice as long.
- day: 22
  turns:
  - user: "dags/daily.py 里的 task 加一下 docstring，一句话就行"
  - {edit: dags/daily.py, old: "def build_samples():", new: "def build_samples():\n    \"\"\"Join impressions with features.\"\"\""}
  - {bash: "ruff check dags", out: "All checks passed!"}
  - agent: "九个 task 都补上了。"
  - user: "列出来我扫一眼"
  - agent: |
      - `wait_for_events`：等待上游事件分区
      - `build_user_features`：汇总用户特征
      - `build_item_stats`：汇总商品统计
      - `build_samples`：把曝光和特征拼成样本
      - `train_towers` / `train_ranker`：训练召回和精排模型
      - `upload_user_tower` / `upload_index`：上传产物
      - `publish_manifest`：发布当天版本

      代码里写的是英文，和文件里其他注释一致。
- day: 23
  turns:
  - user: "Should we adopt Feast? I keep seeing it, and our feature code is homemade."
  - agent: |
      What it would give us, against what we have:

      - **Point-in-time joins.** `join_asof` already does this in 40 lines.
      - **Online materialisation.** Our Redis loader does it, with one packed value per user. Feast's layout stores a field per feature, which I estimate at 2.5 times the memory.
      - **A registry shared between teams.** The real benefit, but we're the only consumer.

      I wouldn't, until a second team wants these features.
  - user: "agreed, skip. other thing: product wants more recall channels soon, so before I forget. Accounts in teen mode must never get alcohol, vapes or adult goods. Every candidate source goes through policy_filter, fallbacks included. We got a regulator warning for that last year."
  - {bash: "rg -n policy_filter serving", out: "serving/recall.py:58\nserving/hot.py:22"}
  - agent: "Both existing sources call it. Nothing enforces that for a new one, so it has to be wired in by hand."
- day: 24
  turns:
  - user: "重度用户翻到后面 feed 就见底了，只返回三四个"
  - {bash: "python -m tuijian.tools.feed_stats --dt yesterday --slice activity", out: "top5pct: recalled=600 after_seen_filter=41 short_page_rate=0.18"}
  - agent: "召回 600 个，过完已曝光过滤只剩 41 个。这批人一周能看几千个商品，感兴趣的基本都被滤掉了。"
  - user: "召回加到 1500？"
  - agent: "取特征的耗时会跟着翻倍，预算不够。另一个办法是缩短屏蔽时间：回放显示，隔三天再出现的商品点击率和首次曝光差不多，隔一天的只有一半。"
  - user: "那就 72 小时吧"
  - {edit: serving/rerank.py, old: "SEEN_TTL_HOURS = 168", new: "SEEN_TTL_HOURS = 72"}
  - agent: "改了，回放里不满一页的比例从 18% 降到 1%。"
  - user: "已经存在 Redis 里的老记录要清吗"
  - agent: |
      不用清，也不需要迁移：

      - **读**的时候按 score 取区间，下界是用新配置现算的，所以发版后立刻生效。
      - **写**的时候会顺手 `ZREMRANGEBYSCORE`，用户下次来刷，过期的那部分就删掉了。
      - **不再来的用户**，整个 key 到期后自己消失，最晚一周。

      附带的好处是这部分内存预计从 11G 降到 5G 左右。剩下那 1% 不满一页的，基本是一天刷上千次的账号，我看了几个，请求间隔非常规律，像是爬虫。
- day: 25
  turns:
  - user: "bump pytest and ruff to the latest minors"
  - {bash: "uv lock -P pytest -P ruff && uv run pytest -q", out: "Updated 2 packages\n131 passed in 29.0s"}
  - agent: "Both bumped. All 131 tests pass."
- day: 26
  turns:
  - user: "Why do our order counts for yesterday come out lower than when I recompute them by hand in the afternoon?"
  - {bash: "hdfs dfs -ls /warehouse/orders/dt=05-25 | tail -2", out: "01:28 part-00199.parquet\n04:07 part-late-00000.parquet"}
  - agent: "The data platform has begun merging late events in a second pass, around ten past four. We read before that and miss roughly 6% of orders."
  - user: "is there a marker for the second pass"
  - agent: "No, `_SUCCESS` is written after the first one. We could run twice, or move the start to 04:30. With the shorter training we'd still publish before the 8 o'clock peak."
  - user: "move it"
  - {edit: dags/daily.py, old: "schedule='0 2 * * *'", new: "schedule='30 4 * * *'"}
  - agent: "Moved, effective tomorrow."
- day: 27
  turns:
  - user: "notebooks 下面那几个 Untitled 删掉"
  - {bash: "git rm notebooks/Untitled*.ipynb", out: "rm 'notebooks/Untitled.ipynb'\nrm 'notebooks/Untitled1.ipynb'"}
  - agent: "删了两个，没有地方引用它们。"
- day: 28
  branch: feat/mmoe
  turns:
  - user: "开始做多目标吧，点击和加购一起学，用 MMoE"
  - {plan: "1. 样本加 cart label\n2. 4 个 expert、2 个 tower\n3. 离线对比\n4. 加购头校准\n5. 线上融合公式"}
  - {write: tuijian/models/mmoe.py, text: "class MMoE(nn.Module):\n    def __init__(self, dim, n_experts=4, n_tasks=2):\n        super().__init__()\n        self.gates = nn.ModuleList(nn.Linear(dim, n_experts) for _ in range(n_tasks))\n"}
  - {bash: "python -m tuijian.train.ranker model=mmoe", out: "click gauc new=0.6270 old=0.6829\ncart gauc new=0.6544 old=0.7011\ncart pred/actual=1.9"}
  - user: "gate 有没有塌到一个 expert 上？"
  - agent: |
      没有。验证集上的平均权重：

      | | e0 | e1 | e2 | e3 |
      |---|---|---|---|---|
      | 点击 | 0.38 | 0.31 | 0.22 | 0.09 |
      | 加购 | 0.11 | 0.27 | 0.19 | 0.43 |

      两个任务各有一个偏好的 expert，中间两个是共用的，符合预期。参数量比现在的模型多 6%，大头仍然是 embedding，单次前向多了 2 毫秒左右。
  - agent: "点击在新老用户上都持平，加购的排序也不错，但加购预估值偏高将近一倍，直接拿去融合会压过点击。"
  - user: "先停这，我得去弄别的"
  - {todos: {done: ["cart label", "MMoE 模型", "离线对比"], open: ["加购头校准", "线上融合公式"]}}
  - agent: "代码在 feat/mmoe，没合并。下次先做加购头校准，然后再定融合公式。"
- day: 29
  turns:
  - user: "move the duplicated fake-user setup in the serving tests into a fixture"
  - {edit: tests/conftest.py, old: "import pytest", new: "import pytest\n\n@pytest.fixture\ndef user():\n    return User(id=42)"}
  - {bash: "pytest -q", out: "131 passed in 28.2s"}
  - agent: "Four files now share the `user` fixture, 38 lines fewer."
- day: 30
  branch: feat/cold-items
  turns:
  - user: "Newly listed products get zero impressions until the next retrain. I want to give them a vector from the title and category."
  - agent: "I can encode the title and learn a projection into the item tower's space from existing products, then keep fresh items in a small flat index beside the main one."
  - user: "go for it"
  - {write: tuijian/models/cold_proj.py, text: "class ColdProjection(nn.Linear):\n    def __init__(self):\n        super().__init__(512, 64)\n"}
  - {bash: "python -m tuijian.train.cold_proj", out: "holdout cosine=0.71 (category mean baseline 0.58)"}
  - agent: "The projection beats the category average, 0.71 against 0.58."
  - user: "nice. I have to leave, note where we are"
  - {todos: {done: ["title encoder", "train projection"], open: ["hourly encoding DAG", "merge side index into recall"]}}
  - agent: "The projection is trained and committed on feat/cold-items. Still to do: the hourly encoding DAG, then merging the side index into recall."
commits:
- {day: 1, message: "Skip guest rows in user features", paths: [jobs/user_features.py]}
- {day: 2, message: "Limit ranker window and downsample negatives", paths: [conf/ranker.yaml, tuijian/models/calibrate.py]}
- {day: 2, message: "Fix ruff findings", paths: [jobs/item_features.py, serving/app.py]}
- {day: 3, message: "Add a ranking deadline", paths: [serving/recommend.py, serving/schemas.py]}
- {day: 3, message: "Store online features as msgpack\n\nPickled values broke whenever the Spark image and the API image had different numpy versions, and JSON was three times the size.", paths: [jobs/load_redis.py, serving/features.py]}
- {day: 4, message: "Add FAISS index builder", paths: [tuijian/index/build.py]}
- {day: 4, message: "utils2 改名为 io_utils", paths: [tuijian/io_utils.py]}
- {day: 5, message: "Add volume to tower training pod", paths: [dags/pods.py]}
- {day: 6, message: "重排：曝光去重和店铺打散", paths: [serving/rerank.py]}
- {day: 6, message: "用户行为序列截断到 50\n\n试过 200，效果只多万分之三，Redis 却要多占 31G，集群放不下。", paths: [jobs/user_features.py]}
- {day: 7, message: "修复 dwell 特征", paths: [tuijian/features/transforms.py]}
- {day: 8, message: "Free worker slots while waiting for partitions", paths: [dags/daily.py]}
- {day: 8, message: "补 healthz 测试", paths: [tests/test_health.py]}
- {day: 9, message: "AB 分桶改为稳定哈希", paths: [serving/ab.py]}
- {day: 9, message: "Pin pyarrow to 12\n\nNewer wheels need a glibc that the Hadoop nodes lack; executors fail on import with GLIBC_2.28 not found. Unpin once the cluster OS is upgraded.", paths: [pyproject.toml, uv.lock]}
- {day: 10, message: "Add string ids to the response", paths: [serving/schemas.py]}
- {day: 10, message: "Annotate io_utils", paths: [tuijian/io_utils.py]}
- {day: 11, message: "统一使用 get_spark", paths: [jobs/common.py, jobs/item_stats.py]}
- {day: 11, message: "Add request latency histogram", paths: [serving/metrics.py]}
- {day: 12, message: "样本拼接改用 join_asof", paths: [jobs/samples.py]}
- {day: 13, message: "Use write_partition in item_stats", paths: [jobs/item_stats.py]}
- {day: 13, message: "进度条显示 lr", paths: [tuijian/train/loop.py]}
- {day: 14, message: "从 bundle 加载词表", paths: [serving/loader.py]}
- {day: 15, message: "Add n to the debug page", paths: [serving/debug.py]}
- {day: 15, message: "Redis 灌库限速到每秒 2 万 key\n\n全速写入会撑爆主从复制缓冲区，从库反复全量同步，线上读请求报 LOADING。慢一点总共也只要 25 分钟。", paths: [jobs/load_redis.py]}
- {day: 16, message: "Publish retrieval artifacts through a manifest", paths: [dags/daily.py, serving/loader.py]}
- {day: 17, message: "更换向量索引类型", paths: [tuijian/index/build.py]}
- {day: 17, message: "Tidy Makefile targets", paths: [Makefile]}
- {day: 18, message: "Limit threads in API pods", paths: [deploy/api.yaml]}
- {day: 18, message: "Remove torch.compile from serving\n\nThe candidate count varies per request, so it recompiled on new shapes and stalled a worker for seconds. The steady-state gain was under 1 ms.", paths: [serving/loader.py]}
- {day: 19, message: "收紧精排超时", paths: [serving/settings.py]}
- {day: 19, message: "合并 rerank 测试用例", paths: [tests/test_rerank.py]}
- {day: 20, message: "增加标题分词 job", paths: [jobs/title_tokens.py, pyproject.toml]}
- {day: 20, message: "Fix typo in CLI help", paths: [tuijian/cli.py]}
- {day: 21, message: "Shorten ranker window and warm start", paths: [conf/ranker.yaml]}
- {day: 22, message: "补充 task docstring", paths: [dags/daily.py]}
- {day: 22, message: "去掉 user_city 特征\n\n这个字段由 IP 反查得到，移动网络下四成用户被定位到省会，模型学到的其实是运营商。", paths: [conf/features.yaml]}
- {day: 23, message: "Use Adagrad for embedding tables\n\nAdam keeps two extra copies of every table, which pushed the item tower past the 24 GB card. Dense layers stay on AdamW.", paths: [tuijian/train/optim.py]}
- {day: 24, message: "缩短曝光屏蔽时间", paths: [serving/rerank.py]}
- {day: 25, message: "Bump pytest and ruff", paths: [uv.lock]}
- {day: 25, message: "热门榜改按下单人数排序\n\n按点击排会被商家刷量，上周前二十里有七个是刷上去的。", paths: [jobs/hot_list.py]}
- {day: 26, message: "Start the daily DAG later", paths: [dags/daily.py]}
- {day: 27, message: "删除无用 notebook", paths: [notebooks/Untitled.ipynb]}
- {day: 28, message: "WIP: MMoE", paths: [tuijian/models/mmoe.py]}
- {day: 29, message: "Share the user fixture", paths: [tests/conftest.py]}
- {day: 30, message: "Train a projection for cold items", paths: [tuijian/models/cold_proj.py]}
facts:
- {day: 1, type: lessons, entry: "游客的 user_id 都是 0，按用户聚合或 join 之前先过滤，否则单个 task 倾斜。", cues: "skew; straggler; 数据倾斜"}
- {day: 3, type: rules, entry: "The /recommend response is additive only. Breaking changes go in a /v2.", cues: "API compatibility; schema; 接口兼容"}
- {day: 5, type: rules, entry: "Unit tests must not need a cluster or network: use fakeredis and the local Spark fixture."}
- {day: 7, type: rules, entry: "GPU 机器的 0 号和 1 号卡是搜索组的，我们只用 CUDA_VISIBLE_DEVICES=2,3。", cues: "dev box; training; 显卡"}
- {day: 9, type: lessons, entry: "On macOS, importing faiss before torch crashes with OMP Error #15 (libomp already initialized). Import torch first; do not set KMP_DUPLICATE_LIB_OK."}
- {day: 12, type: lessons, entry: "离线指标突然大涨，先查特征穿越。", cues: "leakage; point-in-time"}
- {day: 15, type: rules, entry: "No production deploys between 19:00 and 23:00, the evening shopping peak.", cues: "release; rollout; 上线; 发版"}
- {day: 19, type: lessons, entry: "Airflow 每 30 秒解析一次 DAG 文件，顶层 import torch 会导致 DagBag import timeout。重的依赖放到 task 函数里面 import。"}
- {day: 22, type: rules, entry: "上游商品表的 price 单位是分，整数；不要转成 float 存。", cues: "money; cents; 价格"}
- {day: 27, type: lessons, entry: "Staging Redis is flushed every Sunday. Refill it with make seed-staging before trusting any result there."}
notes:
- path: digest/wiki/pipeline.md
  content: |
    # Daily pipeline

    events -> user and item features -> samples -> towers and ranker -> index -> manifest.

    - Spark jobs live in `jobs/`, DAGs in `dags/`, the API in `serving/`.
    - A request goes through recall, feature fetch, ranking and rerank, in that order.
    - Guests and users without features get the hot list.
    - The data platform team owns the raw event tables; we only read them.
    - The registry keeps the ten most recent bundles.
- path: digest/wiki/experiments.md
  content: |
    # 实验流程

    1. 在 `conf/experiments.yaml` 登记名称、层和桶。
    2. 先跑两天 AA，确认两组没有显著差异。
    3. 从 5% 流量开始，至少覆盖两个完整周末再下结论。
    4. 主指标是人均下单数，护栏指标是退货率和接口 p99。

    出报告：`python -m tuijian.ab.report --exp NAME --cuped`
