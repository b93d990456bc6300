# A model-written month on cangku, a Java/Spring Boot + MyBatis + Vue warehouse management system. Day 30 is yesterday.
conversations:
- day: 1
  branch: fix/oversell
  turns:
  - user: "库存咋成负的了，一个sku剩5件出了8件"
  - {bash: "grep -n 'selectById\\|updateById' server/service/StockService.java", out: "71: Stock s = mapper.selectById(id);\n78: mapper.updateById(s);"}
  - agent: |
      找到原因了。`StockService.deduct` 是**先查再写**：两张出库单同时读到 5，各自校验通过，再分别扣了 4。方法上虽然有 `@Transactional`，但普通查询不加行锁，所以挡不住。单线程测试复现不出来，需要并发请求落在同一条库存记录上才会触发。

      我查了这个商品的出库记录，两次扣减只相差 40 毫秒，与上面的推断吻合。目前还没有修改任何代码。
  - user: "咋改"
  - agent: |
      有三种做法：
      1. **Redisson 分布式锁**：按 SKU 加锁，业务代码改动最小，但扣减会依赖 Redis。
      2. **条件更新**：SQL 带上 `available_qty >= #{qty}`，影响行数为 0 就报库存不足。
      3. **version 乐观锁**：通用，但热门商品冲突多，要自己写重试。

      我倾向第 2 种，由数据库保证原子性。你想用哪个？
  - user: "2。客户那redis是单点，上个月挂了两回，发货不能指着它"
  - {edit: server/mapper/StockMapper.xml, old: "WHERE id = #{id}", new: "WHERE id = #{id} AND available_qty >= #{qty}"}
  - agent: |
      已按方案 2 改完。

      **改动内容**
      - `StockMapper.xml`：校验和扣减合并成一条语句
      - `StockService`：影响行数为 0 时抛出 `STOCK_NOT_ENOUGH`，整张单回滚

      **验证**：二十个线程同时扣 5 件库存，只有五次成功，最终数量为零，没有再出现负数。已经变成负数的那条记录我没有动，需要仓库核对实物后再调整。
- day: 2
  turns:
  - user: "eslint一片红，清一下"
  - {bash: "pnpm -C web lint --fix", out: "3 problems (3 errors, 0 warnings)"}
  - agent: |
      已清理完毕，大部分是缩进和引号，自动修复即可。另外手动处理了三处：
      - `InboundList.vue`：删除未使用的导入
      - `StockTable.vue`：给 `v-for` 补上 `key`
      - `Login.vue`：去掉遗留的调试输出

      现在检查全部通过，这次只涉及代码风格，页面行为没有任何变化。

      **验证结果**：重新执行检查是零错误、零警告，前端构建也能正常完成。我没有关闭或放宽任何规则，配置文件保持原样，可以直接提交。
- day: 3
  turns:
  - user: "入库单列表点详情说单据不存在，库里明明有"
  - agent: |
      我对比了请求和数据库：库里的主键是 `1790231458812345347`，浏览器发出去的却是 `1790231458812345300`。雪花 ID 有 19 位，**超出 JS 安全整数范围**，解析 JSON 时末尾被舍入了。可以在前端引入 `json-bigint`，也可以让后端统一输出字符串，后者能同时覆盖网页和手持端。

      列表页看起来正常，是因为它只展示单号，并不会拿主键再去查询。编辑和作废按钮传的是同一个值，所以也有同样的问题。
  - user: "后端搞。对了本地咋起，老去连erp然后卡住"
  - {edit: server/config/JacksonConfig.java, old: "return module;", new: "return module.addSerializer(Long.class, ToStringSerializer.instance);"}
  - {bash: "./mvnw -pl server spring-boot:run -Dspring-boot.run.profiles=local,erpstub", out: "Started CangkuApplication in 7.2 seconds"}
  - agent: |
      两件事都处理好了：
      - **主键**：`Long` 全局走 `ToStringSerializer`，前端拿到的是字符串，不要再用 `Number()` 转回去。
      - **本地启动**：profile 用 `local,erpstub`，会换成假的 ERP 客户端，不再等待连接超时。

      服务已正常启动，详情页可以打开了。

      **影响范围**：分页总数也会变成字符串，我已在公共的分页组件里做了兼容。入库单的查看、编辑和作废都手动走过一遍，没有发现异常。
- day: 4
  turns:
  - user: "财务导流水又把服务干挂了"
  - {bash: "grep -A1 OutOfMemory logs/app.log", out: "java.lang.OutOfMemoryError: Java heap space\n  at org.apache.poi.xssf.usermodel.XSSFRow.createCell"}
  - agent: |
      是导出撑爆了堆内存。这次查询有 38 万行，`XSSFWorkbook` 会把所有单元格都留在内存里，而堆只有 2G。可以临时调大 `-Xmx`，但数据再涨还会出事；更稳妥的是改用 **EasyExcel 分批写**，每次从库里取两千行，写完就释放。要不要同时限制一下导出的规模？

      从日志看，崩溃前有将近两分钟都在做垃圾回收，这段时间所有接口都没有响应，所以仓库那边也会感觉到卡顿。
  - user: "内存加不了，那机器还跑着mysql。换吧，单次最多5万行，多了让他们缩日期"
  - {edit: server/service/ExportService.java, old: "new XSSFWorkbook()", new: "EasyExcel.write(out, LedgerRow.class).build()"}
  - agent: |
      导出已切换到 EasyExcel：
      - 按主键游标分批读取，避免翻到后面越来越慢
      - 导出前先统计行数，超限时提示缩小日期范围
      - 表头、列顺序和文件名与原来一致

      本地用五万行数据测试，内存峰值约 180MB，期间其他接口响应正常。**总结**：导出不会再拖垮服务，财务原有的表格模板也可以继续使用。
- day: 5
  turns:
  - user: "rename GoodsVo to SkuVO everywhere"
  - {bash: "./mvnw -q compile", out: ""}
  - agent: |
      已将 `GoodsVo` 重命名为 `SkuVO`，共涉及 14 个文件：
      - 控制器和服务层的引用、导入语句
      - 两个映射文件里的 `resultType`
      - 单元测试里的构造方法和变量名

      编译通过，全局搜索也没有残留。接口返回的字段名保持原样，因此前端不需要跟着调整。

      文件是用 `git mv` 移动的，提交历史可以继续追溯。如果编辑器里仍然提示找不到旧的类，重新加载一下项目就好，那只是索引还没有刷新。
- day: 6
  branch: fix/receive-twice
  turns:
  - user: "收货的说扫了一箱，系统记了两箱"
  - agent: |
      日志里有两条内容完全相同的收货请求，相隔 5 秒。第一条其实已经入账，但响应没能回到 PDA，`axios-retry` 超时后又发了一遍。出问题的记录都来自冷库附近的设备，那边信号比较弱。目前后端没有任何去重，所以每次重发都会多记一笔。

      最近一周一共有 6 组这样的记录，间隔都正好等于客户端的超时时间，可以排除工人手误。只在前端禁用按钮解决不了这个问题。
  - user: "那同一个条码几秒内只算一次？哦不行，他们真会连着扫十箱一样的"
  - agent: |
      对，按时间窗口去重会吞掉正常的连扫。建议改成**幂等键**：
      - 每次扫码由 PDA 生成 `requestId`，重发时沿用同一个
      - 后端加唯一索引 `uk_request_id`，冲突时直接返回上次的结果

      这样连扫十箱是十个不同的键，网络重试只算一次，上架和移库以后也能照这个做。
  - user: "行。还有记着，扫码枪没触屏，工人全靠实体键，pda页面别弹确认框，回车就得提交"
  - {write: db/migration/V12__request_id.sql, text: "ALTER TABLE receipt_line ADD request_id CHAR(36), ADD UNIQUE uk_request_id (request_id);"}
  - agent: |
      收货接口已经支持幂等，同一个请求连发三次只入账一次，三次返回的内容相同。历史记录的这一列留空，不受唯一索引影响。

      交互上的要求也记下了：收货页保持扫码后回车直接提交，结果用提示音和顶部色条反馈，焦点始终留在输入框里。之前多记的那一箱还在账上，需要现场确认后处理。
- day: 7
  turns:
  - user: "测试环境起不来 Validate failed: Migration checksum mismatch for migration version 12"
  - {bash: "git log --oneline -- db/migration/V12__request_id.sql", out: "b71c0e2 add column comment\n4fa92d1 收货接口幂等"}
  - agent: |
      是我昨天造成的：`V12` 在测试库执行之后，我又往里面补了字段注释，Flyway 校验和就对不上了。有两个办法：
      - **A**：执行 `flyway repair`，让历史表接受新内容，但注释不会真的生效
      - **B**：把脚本还原，注释挪到新的 `V13` 里

      A 比较快，B 能保证各个环境的表结构一致。

      目前测试库的数据没有受到影响，应用只是在启动校验时主动退出了。两种办法都不需要清库，你确认后我再动手。
  - user: "B。跑过的脚本不许改，repair也别用，客户现场我们登不上去。还有建表别加外键，他们dba不批"
  - {bash: "git checkout 4fa92d1 -- db/migration/V12__request_id.sql", out: ""}
  - agent: |
      测试环境已恢复启动。
      - `V12` 回到首次执行时的内容，校验通过
      - 字段注释放进了新增的 `V13__comment.sql`

      我又用空库从头执行了一遍全部迁移，得到的表结构与测试库一致。今后结构变更一律新增版本；表之间的引用关系只建普通索引，由服务层检查对应的记录是否存在。
- day: 8
  turns:
  - user: "供应商列表加个按名字搜"
  - {edit: web/src/views/SupplierList.vue, old: "<el-form inline>", new: "<el-form inline><el-input v-model=\"query.name\" clearable />"}
  - agent: |
      供应商列表已支持按名称搜索：
      - **后端**：查询增加可选参数 `name`，做模糊匹配，留空时返回全部
      - **前端**：表格上方新增输入框，按回车查询，清空后自动回到第一页

      我在本地分别试了完整名称、部分名称和空值三种情况，结果都符合预期。

      **改动文件**：`SupplierList.vue`、`SupplierQuery.java` 和对应的映射文件。输入内容会先去掉首尾空格，翻页时搜索条件会保留，原有的排序方式没有变化。
- day: 9
  turns:
  - user: "架子上有货，下单说不够"
  - agent: |
      实物没有少，是被**预占**了。这个 SKU 在库 120 件，其中 116 件挂在 9 张一直没确认的出库单上，最早的已经是上周的。现在创建单据就会增加 `locked_qty`，只有发货或手动取消才会退回。可以加一个定时任务，把长时间未确认的单据退回草稿并释放数量，多久合适？

      我顺便统计了全仓的情况，类似的单据还有三十多张，涉及 18 种商品，所以这不是个别现象。
  - user: "30分钟没确认就放掉"
  - {write: server/job/ReleaseJob.java, text: "@Scheduled(fixedDelay = 60000)\nvoid release() { service.releaseOlderThan(Duration.ofMinutes(30)); }"}
  - agent: |
      已新增 `ReleaseJob`，每分钟扫描一次：
      - 只处理待确认的单据，已经开始拣货的不受影响
      - 退回草稿时保留全部明细，可以直接重新提交
      - 每张单使用独立事务，一张失败不会拖累其他单据

      在本地数据上执行后，那 9 张单都已退回，可用数量恢复到 120 件，操作记录里会注明是系统自动处理的。
- day: 10
  branch: fix/deadlock
  turns:
  - user: "batch shipping fails now and then: MySQLTransactionRollbackException: Deadlock found when trying to get lock"
  - agent: |
      从 InnoDB 状态看，是两个事务互相等待：
      - 单据甲先扣库存行 301，再扣 188
      - 单据乙先扣 188，再扣 301

      明细是按用户录入的顺序处理的，只要两张单包含相同商品且顺序相反就可能撞上。单子越大持锁越久，所以批量发货时更常见。

      数据库会自动回滚其中一个事务，所以数据没有出错，只是被回滚的那张单会提示失败，需要用户重新操作。
  - user: "加个重试不就完了"
  - agent: |
      重试能掩盖报错，但高峰期会反复回滚整张单。更直接的办法是更新前**按 stock_id 升序**排好，所有事务以同样的顺序拿锁，就不会形成环。以后凡是一个事务里改多条库存的地方，都应该先经过 `StockLocks.sorted()`。我会补一个用真实 MySQL 的并发测试来验证。
  - user: "ok 排序"
  - {bash: "TESTCONTAINERS_RYUK_DISABLED=true ./mvnw verify -Pit -Dit.test=StockConcurrencyIT", out: "Tests run: 4, Failures: 0\nBUILD SUCCESS"}
  - agent: |
      排序已加上，并发测试的 4 个用例全部通过。改动前同样的测试跑五十轮会失败七八次，改动后连续两百轮都没有再出现。

      集成测试放在 `it` 这个 profile 里，平时的单元测试不会执行它。这台机器拉不到 Ryuk 的镜像，所以命令前面要带上那个环境变量，否则会一直停在启动容器的阶段。
- day: 11
  turns:
  - user: "登录页那个“登陆”是错别字"
  - {edit: web/src/views/Login.vue, old: "登陆", new: "登录"}
  - agent: |
      已改为「登录」。我顺便搜索了整个前端目录，发现另外两处同样的写法，也一起修正了：
      - 右上角用户菜单里的退出按钮
      - 会话过期时弹出的提示文字

      这次一共改动三个文件，都只是界面文案，不涉及路由和接口，刷新页面就能看到效果。

      后端返回的提示信息我也检查过，用字都是正确的。现有测试里没有依赖这几处文字的断言，因此不需要同步修改。
- day: 12
  branch: feat/label
  turns:
  - user: "斑马打出来的库位标签汉字全是问号"
  - agent: |
      打印机默认字体不含中文，模板也没有声明编码。需要改两处：
      - ZPL 开头加 `^CI28`，按 UTF-8 解析
      - 中文字段指定打印机里的 `E:SIMSUN.TTF`，新机器要先导入这个字体

      另一条路是生成 PDF 交给浏览器打印，不依赖机器上的字体，但要经过驱动缩放。你想保留哪种方式？

      数字和字母能正常打印，说明连接和纸张设置都没有问题，后端发出去的内容我也确认过，是完整的。
  - user: "pdf试过，缩放完条码发虚扫不出来。就zpl，码用Code128"
  - {bash: "./scripts/zpl-preview.sh templates/location.zpl --dpi 203", out: "wrote target/location.png"}
  - agent: |
      模板已更新，汉字显示正常，下方是库位编码的一维条码，左右各留了空白区，避免贴在横梁边缘时识别失败。我用 `zpl-preview.sh` 在本地渲染成图片检查过，调整版式时不用真的出纸。建议先让现场试打一张，确认能扫之后再批量打印。

      **改动文件**：`templates/location.zpl` 和 `LabelService.java`，打印接口的参数保持不变。
- day: 13
  turns:
  - user: "客户投诉，后到的酸奶都快过期了还压着没发"
  - agent: |
      目前分配批次是按 `received_at` 排序，也就是先进先出。这批酸奶虽然到得晚，生产日期却更早，所以一直排在后面。可以考虑：
      1. 保持现状，增加人工指定批次的入口
      2. 改成**先到期先出**（FEFO），没有效期的商品仍按入库时间

      另外，快到期的批次是否需要直接拦截？

      收货时已经录入了生产日期和到期日，数据是齐全的，两种方案都不需要修改表结构。
  - user: "2，供应商送货日期本来就是乱的。剩不到30天的算临期，不给发"
  - {edit: server/mapper/BatchMapper.xml, old: "ORDER BY received_at", new: "ORDER BY expire_date IS NULL, expire_date, received_at"}
  - agent: |
      分配规则已更新：
      - 有效期的商品按到期日排序，同一天到期的再比较入库时间
      - 临期批次不参与分配，但在库存查询里仍然可见
      - 已经分配好的单据保持不变

      我用投诉涉及的那两个批次验证过，现在会先选中后到的那批。判断逻辑集中在 `ExpiryPolicy` 里，到期日正好落在边界上的情况也补了测试。
- day: 14
  turns:
  - user: "add unit tests for LocationCodeParser"
  - {bash: "./mvnw -q test -Dtest=LocationCodeParserTest", out: "Tests run: 7, Failures: 0"}
  - agent: |
      已新增 `LocationCodeParserTest`，共 7 个用例：
      - **正常输入**：标准编码、小写字母、首尾带空格
      - **异常输入**：空字符串、缺少分段、层号不是数字、长度超限

      用例采用参数化写法，全部通过。过程中没有发现解析器本身的问题，所以没有改动业务代码。

      **覆盖情况**：这个类的所有分支都已覆盖。测试不需要启动容器或连接数据库，一秒内就能跑完，以后补充新的输入只要在参数列表里加一行。
- day: 15
  turns:
  - user: "日报不对，早上7点入的货算到昨天去了"
  - {bash: "docker compose exec app date", out: "Tue 23:12:40 UTC"}
  - agent: |
      容器里的 JVM 跑在 UTC，`LocalDateTime.now()` 比北京时间慢八个小时，所以早上八点前的单据都落到了前一天。我已在启动参数里加上 `-Duser.timezone=Asia/Shanghai`，数据库连接也指定了相同的时区。开发机本来就是东八区，所以本地看不出来，每个新容器都要带上这个参数。

      重启后新建了一张入库单，页面、日志和数据库里的时间已经一致，日报也归到了正确的日期。
  - user: "嗯。另外有条流水数量录错了，能直接改不"
  - agent: |
      技术上可以，但 `stock_ledger` 每一行都带着结存，改一条就得重算后面所有记录，而且不会留下痕迹。另一种做法是**红字冲销**：追加一条数量相反的记录抵掉错的，再补一条正确的，三条记录通过原单号关联。列表会多出两行，不过历史能完整追溯。
  - user: "那冲销。流水只许追加，以后谁要改要删都不做，审计每季度来查"
  - agent: |
      已增加冲销功能，并处理了这条错误记录：原记录保持不动，后面追加一条反向记录和一条正确记录，结存与实物一致。

      - 冲销时必须填写原因，系统会记下操作人和时间
      - 同一条记录只能冲销一次
      - 映射文件里遗留的更新和删除语句已移除

      审计时按原单号查询，就能看到完整的更正过程。
- day: 16
  branch: feat/erp-push
  turns:
  - user: "erp一卡我们发货就跟着转圈"
  - agent: |
      发货事务里同步调用了 ERP 的回传接口，对方慢的时候，我们会一直占着连接和行锁。需要改成异步：
      - **RabbitMQ**：实时性好，但要多部署一个服务，还得处理消息和事务的一致性
      - **本地消息表**：同一事务写入 `erp_outbox`，后台每十秒推送一次

      两种都能让发货立即返回，区别主要在运维成本。

      今天上午对方接口的平均耗时是 11 秒，而我们自己的处理不到两百毫秒，等待时间几乎都花在这次调用上。
  - user: "用表。现场没人会维护mq，一天也就三千单。失败重试3次"
  - {write: server/job/ErpPushJob.java, text: "class ErpPushJob { static final int MAX_ATTEMPTS = 3; }"}
  - {bash: "./scripts/outbox.sh replay --status DEAD --since yesterday", out: "requeued 2 messages"}
  - agent: |
      已改为异步回传，发货接口不再等待 ERP。
      - 推送成功标记为 `SENT`，次数用完标记为 `DEAD`
      - 需要人工补推时执行 `outbox.sh replay`，可以按状态和日期筛选

      我在本地模拟了对方超时的情况，发货正常完成，两条失败的消息也都重新入队并发送成功了。

      ### 使用上的变化
      - 发货成功只代表我们这边已经记账，对方通常会晚十秒左右看到
      - 出库单详情增加了回传状态，失败时可以查看对方返回的原因
      - 每条消息都带着出库单号，对方按单号去重，补推不会重复记账

      改动后发货接口的耗时稳定在两百毫秒以内，原有的测试也都通过了。
- day: 17
  turns:
  - user: "库存表格数字靠右，太乱了"
  - {edit: web/src/views/StockTable.vue, old: "prop=\"qty\"", new: "prop=\"qty\" align=\"right\""}
  - agent: |
      库存表格里的在库、可用和预占三列已改为右对齐，表头也同步调整了。另外给这几列加了 `tabular-nums`，让每个数字宽度一致，上下比较时位数能对齐。商品名称和库位这类文字列仍然靠左。改动只在 `StockTable.vue` 里，不会影响其他页面。

      底部的合计行也使用了相同的对齐方式。我在常见的两种窗口宽度下检查过，较长的数字不会被截断，排序图标的位置也正常。
- day: 17
  turns:
  - user: "出库单列表选20条一页，就出来六七条，总数也不对"
  - agent: |
      列表的 SQL 关联了明细表，再用 `<collection>` 折叠成单据。PageHelper 的 `LIMIT` 作用在关联后的行上，20 行明细合并完只剩六七张单，总数统计的也是明细数。可以改成嵌套查询，但每张单会多一次请求；或者**先分页查主表**，再用一次 `IN` 批量取回明细。

      这也解释了为什么有的单据会同时出现在相邻两页：它的明细正好被页边界切开了。我建议用后一种，查询次数是固定的。
  - user: "后面那个。还有sql都写xml里，别用@Select，dba上线前要整个目录拿去审"
  - {edit: server/mapper/OutboundMapper.xml, old: "FROM outbound o LEFT JOIN outbound_line l ON l.order_id = o.id", new: "FROM outbound o"}
  - agent: |
      分页已修复，每页稳定返回 20 张单据，总数与直接查库的结果一致。

      现在一次请求固定执行三条语句：统计总数、查当前页的单据、批量查明细，最后在服务层组装。按商品筛选的条件改成了 `EXISTS` 子查询，不会再放大行数。新增的语句都写在 `OutboundMapper.xml` 里，接口的返回结构没有变化。
- day: 18
  branch: feat/stocktake
  turns:
  - user: "盘点老有差异，盘着盘着货就被拣走了"
  - agent: |
      盘点单创建时记录了账面快照，但期间出入库照常进行，提交时两边就对不上了。有两种处理方式：
      - **整仓停止作业**：最简单，结果也最准确，但要停半天
      - **只冻结在盘库位**：分配时跳过这些位置，其余区域照常

      另外，现在的录入页会预填账面数量，很多记录是原样提交的，这个要保留吗？

      上次盘点的 37 条差异里，有 29 条能对应到盘点期间发生的拣货，真正需要追查的其实不多。
  - user: "第二个，停发半天平台要罚款。数别给他们看，看见了就照抄，根本不数"
  - {edit: server/service/StocktakeService.java, old: "snapshot(task);", new: "freezeLocations(task);\nsnapshot(task);"}
  - agent: |
      已完成两项调整：
      - 开始盘点时把库位设为 `FROZEN`，审核或作废后解冻，期间操作会返回 `LOCATION_FROZEN`
      - 改为**盲盘**，录入页和接口都不再返回账面数量，只有主管审核时能看到差异

      需要留意，盘点单如果一直没人处理，对应的库位也会一直无法使用。

      ### 验证
      - 盘点期间新建出库单，会从其他库位分配同一种商品
      - 库位上还有未完成的拣货任务时，不能开始盘点，页面会列出相关单号
      - 作废盘点单后，库位立即恢复可用

      ### 总结
      盘点不再需要其他区域配合停工，账面快照在整个过程中也不会变化。建议先挑一条巷道试一次，顺便告诉现场人员录入页的变化，免得他们以为是数据没有加载出来。
- day: 19
  turns:
  - user: "客服炸了，吃个午饭回来单子全变草稿，货让别人抢了"
  - agent: |
      是 `ReleaseJob` 触发的。今天中午有 41 张出库单因为超时未确认被退回，其中 12 张再次提交时库存已经不足。从记录看，午休前创建的单据通常要一个半小时后才有人处理。可以让任务在午间暂停，也可以整体放宽时限，后者规则更简单，也更容易向客服解释。

      被退回的单据明细都还在，不需要重新录入。放宽的代价是，真正被放弃的单据会多占用一段时间库存。
  - user: "放宽，改成2小时"
  - {edit: server/job/ReleaseJob.java, old: "ofMinutes(30)", new: "ofHours(2)"}
  - user: "also, never log consignee phone numbers, I saw them in app.log. mask to the last four digits"
  - agent: |
      两处都已修改：
      - 预占时限改为 2 小时，已经退回草稿的单据不会自动恢复
      - 收件人手机号写日志前统一经过 `MaskUtil.phone`，只保留后四位

      泄露来自出库接口直接打印了整个请求对象，我检查了其余控制器，没有发现同样的写法。相关测试已通过。
- day: 20
  turns:
  - user: "drop the unused imports"
  - {bash: "./mvnw -q spotless:apply", out: ""}
  - agent: |
      已清理 23 个文件中未使用的导入，主要集中在 `service` 和 `controller` 两个包，同时统一了导入顺序，并去掉了几处行尾空格。我看过完整的差异，里面没有逻辑改动，重新编译也通过了。改动目前还在工作区，建议单独提交，方便之后查看历史。

      **总结**：共删除 61 行，没有新增依赖，也没有修改格式化配置。测试目录一并处理了，自动生成的代码不在这次的范围内。
- day: 21
  turns:
  - user: "push a build to staging"
  - {bash: "./deploy/push.sh staging", fails: "pull access denied: host has no registry access"}
  - {bash: "./deploy/push.sh staging --offline-image", out: "Loaded image cangku:0.9.2\nhealth: UP"}
  - agent: |
      已发布到测试环境，健康检查通过。第一次失败是因为那台机器连不上镜像仓库，加上 `--offline-image` 后，脚本会先在本地打包镜像再传过去加载。整个过程大约四分钟，数据库迁移也已自动执行，你可以登录上去验证一下最近的几处改动。
  - user: "商品导入传不上去，413 Request Entity Too Large，本地好好的"
  - agent: |
      请求没有到达后端，是被 nginx 拦下的。Spring 的上传限制已经是 20MB，但 nginx 默认只允许 1MB，而本地开发不经过它。我在 `/api/import` 这个路径下加了 `client_max_body_size 20m`，重新加载后 6MB 的文件可以正常导入。其他路径仍是默认值，没有一起放开。
  - user: "行。生产只能周二晚上十点后发，别的时候仓库都有人干活"
- day: 22
  turns:
  - user: "财务说月结要整月的，分好几次导再拼太烦"
  - agent: |
      整月流水大约 16 万行，超过了现在的限制。分批写之后内存已经不是瓶颈，但生成需要一分半左右，同步下载会被网关断开。建议改成**后台任务**：点击后立即返回，文件生成好再到下载中心领取，同一时间只跑一个任务，避免影响白天的出入库作业。

      这样需要新增一张任务表和一个简单的列表页，现有的查询条件和写文件的逻辑都可以复用。如果同意，行数限制也可以一起放宽。
  - user: "可以，上限提到20万行"
  - {edit: server/service/ExportService.java, old: "MAX_ROWS = 50_000", new: "MAX_ROWS = 200_000"}
  - agent: |
      已改为后台导出，上限同步调整。
      - 新增 `export_task` 表，记录排队、生成中、完成和失败四种状态
      - 下载中心只显示本人发起的任务
      - 文件先写到临时目录，完整生成后才提供下载

      用上个月的数据实测耗时 86 秒，行数与查询结果一致。**总结**：财务现在可以一次拿到整月的数据，等待期间关掉页面也没有关系。
- day: 23
  turns:
  - user: "show the app version in the footer"
  - {edit: web/src/layout/Footer.vue, old: "仓库管理系统", new: "仓库管理系统 v{{ version }}"}
  - agent: |
      页脚现在会显示版本号。数值在构建时从 `package.json` 读取，通过 Vite 的 `define` 注入，不需要额外请求接口。样式沿用页脚原来的灰色小字，紧跟在系统名称后面。我在开发模式和构建产物里都看过，显示一致，窗口较窄时也不会换行。

      **改动文件**：`Footer.vue` 和 `vite.config.ts`。以后版本号变化时，重新构建就会自动更新，不需要再手动修改页面里的文字。
- day: 24
  turns:
  - user: "erp那边说夜里的发货少了几十单"
  - {bash: "./scripts/outbox.sh stats", out: "SENT 2871\nDEAD 64 (02:00-02:41)"}
  - agent: |
      这 64 条都失败在凌晨两点到两点四十之间，对方返回的全是 503。现在的重试间隔很短，半分钟内就会用完所有机会，之后不再推送。我往前翻了几天，同一时段都有类似的记录，看起来不是偶发的网络问题。对方那个时间是不是有固定的维护安排？

      我们这边的发货记录和库存都是正确的，消息内容也完整地保存在表里，数据没有丢失，只是还没有送达。
  - user: "问了，他们每晚两点跑日结，得停四十来分钟"
  - agent: |
      那需要让重试覆盖这段时间。建议改为**指数退避，最多 8 次**，间隔从一分钟开始翻倍，总跨度超过两个小时，即使对方偶尔拖延也能补上。也可以写死一个暂停时段，但对方一改时间我们就得跟着发版。已经失败的那些消息，我会在改完后一并补推。
  - user: "退避吧"
  - {edit: server/job/ErpPushJob.java, old: "MAX_ATTEMPTS = 3", new: "MAX_ATTEMPTS = 8"}
  - agent: |
      重试策略已更新，消息表增加了 `next_retry_at`，任务每次只取已经到时间的记录，等待中的消息不会挡住后面的新消息。

      我用假的客户端模拟了四十五分钟不可用，恢复后所有消息都成功送达。昨晚失败的 64 条也已补推完成，可以请对方再核对一次数量，明早再看看有没有新增的失败记录。
- day: 25
  turns:
  - user: "高层货架的标签叉车上扫不着，蹭花一点也不行"
  - agent: |
      库位编码有 14 位，在 60 毫米宽的纸上条纹很细，距离远或者有竖向划痕就读不出来。可以换更宽的纸，也可以**换成 QR 码**，用最高的纠错等级，局部磨损仍能识别。现有的扫码枪支持二维码，编码内容不变，所以已经贴好的旧标签可以继续用。

      换纸需要重新采购耗材并校准打印机，而且解决不了划痕的问题；换码只需要改模板，今天就能试打。
  - user: "换码，纸囤了一堆呢"
  - {edit: templates/location.zpl, old: "^BCN,90", new: "^BQN,2,8"}
  - agent: |
      标签模板已更新，纸张尺寸不变：
      - 左侧是二维码，四周保留了足够的空白
      - 右侧用大号字显示库区、巷道和层号，方便肉眼核对

      我在预览图上遮住大约五分之一的面积，仍然可以正常识别。实际的扫描距离还需要现场验证，建议先换一条巷道的高层标签，让叉车司机试用一天再全面更换。
- day: 26
  turns:
  - user: "菜单里基础资料挪到最下面"
  - {edit: web/src/router/menu.ts, old: "[base, inbound, outbound, stock]", new: "[inbound, outbound, stock, base]"}
  - agent: |
      已把「基础资料」移到侧边栏最下方，现在的顺序是：
      - 入库管理
      - 出库管理
      - 库存管理
      - 基础资料

      只调整了 `menu.ts` 里的排列，子菜单、路由地址和权限都没有变，之前收藏的链接仍然可以打开，登录后的默认页面也和原来一样。

      我分别在侧边栏展开和收起的状态下看过，图标与文字对应正确，当前页面的高亮也正常。刷新一下就能看到新的顺序。
- day: 27
  turns:
  - user: "鲜奶刚入库就发不了？？"
  - agent: |
      被临期规则拦住了。这款鲜奶的保质期一共只有 21 天，入库当天就低于固定的门槛；反过来，两年保质期的罐头要到最后一个月才会被拦，又太晚了。可以这样改：
      - **A**：每个商品单独配置天数，需要补录两千多条资料
      - **B**：按比例，剩余不足**保质期的三分之一**算临期

      方案 A 更灵活，但新品建档时容易漏填；方案 B 直接使用已有的保质期字段，改完立即生效。
  - user: "b 没人会去填的"
  - {edit: server/service/ExpiryPolicy.java, old: "daysLeft < 30", new: "daysLeft * 3 < shelfLifeDays"}
  - agent: |
      已按方案 B 修改 `ExpiryPolicy`，不需要补录任何资料。几个典型商品的结果如下：
      - 鲜奶，保质期 21 天：剩余不足 7 天时拦截
      - 饼干，保质期 180 天：剩余不足 60 天时拦截
      - 没有保质期的商品：不做判断

      今天入库的鲜奶已经可以正常分配。另有 11 个长保质期的批次会因此被拦下，建议提前告知仓库主管。
- day: 28
  turns:
  - user: "fix the vue-tsc errors"
  - {bash: "pnpm -C web vue-tsc --noEmit", fails: "SupplierList.vue(41,7): error TS2322"}
  - agent: |
      类型检查已通过，一共改了两处：
      - `SupplierList.vue`：查询条件里的 `name` 声明为可选字段
      - `Footer.vue`：给构建时注入的常量补上全局声明

      两处都是类型定义没跟上之前的改动，没有使用忽略注释，也没有放宽编译选项，运行时的行为保持不变。

      **验证结果**：重新执行类型检查没有报错，前端构建成功。我也打开这两个位置确认过，搜索和页脚的显示都正常，可以直接提交。
- day: 28
  branch: feat/transfer
  turns:
  - user: "做下两个仓之间调拨，路上的货两边都不能卖"
  - {plan: "1. 调拨单表\n2. 调出转在途\n3. 调入确认\n4. 短收差异处理"}
  - {write: server/service/TransferService.java, text: "class TransferService { void ship(long id) { moveToTransit(id); } }"}
  - agent: |
      调拨的主流程已经打通：调出后数量进入**在途虚拟仓**，不计入任何一方的可用库存，对方确认后再转入收货区，批次和效期原样带过去。还没做的是**短收差异处理**，也就是发出一百件只到九十八件的情况，目前差额会一直留在途中。损耗应该记在哪个仓？

      已完成的部分有 9 个测试覆盖，包括正常收发、调出前取消和重复确认，目前全部通过，代码在 `feat/transfer` 分支上。
  - user: "这个得等财务回话，先搁着"
  - {todos: {done: ["调拨单表", "调出转在途", "调入确认"], open: ["短收差异处理"]}}
- day: 29
  turns:
  - user: "add a copy button next to order numbers"
  - {write: web/src/components/CopyText.vue, text: "<template><el-button link @click=\"copy(text)\">复制</el-button></template>"}
  - agent: |
      已新增 `CopyText` 组件，并用在入库单和出库单的列表里：
      - 鼠标移到单号上时显示按钮，点击后提示「已复制」
      - 点击按钮不会触发整行的跳转

      我在两个列表里都试过，粘贴出来的内容和页面显示一致。列宽稍微加大了一点，避免按钮把单号挤到下一行。

      组件只接收一个 `text` 属性，没有引入新的依赖。其他页面如果也需要，直接把要复制的文字传进去即可，内容为空时按钮不会显示。
- day: 29
  turns:
  - user: "split up that huge method in InboundService"
  - {bash: "./mvnw -q test -Dtest=InboundServiceTest", out: "Tests run: 12, Failures: 0"}
  - agent: |
      已把原来一百四十行的 `create` 拆成三个私有方法：
      - `validate`：检查请求参数
      - `buildLines`：组装单据明细
      - `persist`：保存主表和明细

      对外的方法签名和执行顺序都没有变化，现有的 12 个测试全部通过。这次只是整理结构，没有增加或删除任何业务判断。

      拆分后主方法只剩十几行，从上到下就能看清整个流程。我还把几个含义不明的局部变量换成了完整的单词，原有的注释都跟着代码移到了对应的位置。
- day: 30
  branch: feat/wave
  turns:
  - user: "拣货的一单跑一趟太慢，搞个波次"
  - agent: |
      我的思路是把多张已确认的出库单合成一个任务，同一库位的数量合并，拣完再分到各单。分组有两种方式：
      1. **按库区**：行走距离最短，但一张单可能被拆开
      2. **按承运商**：同一家快递的单一起完成，方便赶截单时间

      另外需要确定每个波次的容量，拣货车一次能放多少单？

      按上周的数据估算，大约六成的单据只有一两种商品，而且集中在少数几个库位，合并之后能省下不少往返。
  - user: "2，车上就24个格子"
  - {write: server/service/WaveService.java, text: "class WaveService { static final int MAX_ORDERS = 24; }"}
  - {todos: {done: ["波次表", "按承运商生成波次"], open: ["蛇形路径排序", "PDA 分播页面"]}}
  - agent: |
      波次生成已完成，按承运商分组，每波最多 24 单，单元测试通过。还剩两项：
      - **蛇形路径排序**：目前只按库位编码排列，偶数巷道需要倒序
      - **PDA 分播页面**：扫商品后提示放进哪个格子

      代码在 `feat/wave` 分支上，还没有合并，下次建议先从路径排序接着做。

      ### 改动说明
      - 新增 `wave` 和 `wave_order` 两张表，一张出库单同一时间只能属于一个波次
      - 生成时按确认时间从早到晚取单，装满一车就另起一波，最后不足一车的也会生成
      - 每张单分配一个固定的格子号，取消其中一张不会改变其他单的编号

      ### 验证
      用昨天的 310 张单试算，共生成 15 个波次，各商品的合计数量与原单一致。原来的逐单拣货入口仍然保留，现场的操作暂时不受影响。
commits:
- {day: 1, message: "fix: deduct stock with a conditional update", paths: [server/mapper/StockMapper.xml]}
- {day: 2, message: "chore: fix eslint errors", paths: [web/src/views/Login.vue]}
- {day: 2, message: "关闭 MyBatis 二级缓存\n\n两个实例各存一份，改完库位属性后另一台还返回旧值，货被上到了已停用的位置。", paths: [server/resources/application.yml]}
- {day: 3, message: "fix: serialize Long as string", paths: [server/config/JacksonConfig.java]}
- {day: 4, message: "流水导出改用 EasyExcel", paths: [server/service/ExportService.java]}
- {day: 5, message: "refactor: rename GoodsVo to SkuVO", paths: [server/vo/SkuVO.java]}
- {day: 5, message: "数量字段改为 DECIMAL(18,3)\n\n散装坚果按公斤收发，整数存不下；double 累加后对账有尾差，Java 侧一律用 BigDecimal。", paths: [db/migration/V11__qty.sql]}
- {day: 6, message: "收货接口幂等", paths: [db/migration/V12__request_id.sql]}
- {day: 6, message: "add column comment", paths: [db/migration/V12__request_id.sql]}
- {day: 7, message: "还原 V12，注释移到 V13", paths: [db/migration/V13__comment.sql]}
- {day: 8, message: "供应商列表支持名称搜索", paths: [web/src/views/SupplierList.vue]}
- {day: 8, message: "build: target chrome58 for the PDA bundle\n\nThe handhelds ship a WebView that cannot be upgraded. Optional chaining gave a white screen with Unexpected token.", paths: [pda/vite.config.ts]}
- {day: 9, message: "超时未确认的出库单释放预占", paths: [server/job/ReleaseJob.java]}
- {day: 10, message: "fix: lock stock rows in a stable order", paths: [server/service/StockLocks.java]}
- {day: 10, message: "test: add StockConcurrencyIT", paths: [server/test/StockConcurrencyIT.java]}
- {day: 11, message: "修正错别字", paths: [web/src/views/Login.vue]}
- {day: 11, message: "Set Hikari maxLifetime to 240s\n\nThe customer's firewall drops idle connections after five minutes, so the first query each morning hit Communications link failure.", paths: [server/resources/application.yml]}
- {day: 12, message: "库位标签支持中文", paths: [templates/location.zpl]}
- {day: 13, message: "feat: FEFO batch allocation", paths: [server/mapper/BatchMapper.xml]}
- {day: 14, message: "test: cover LocationCodeParser", paths: [server/test/LocationCodeParserTest.java]}
- {day: 14, message: "商品编码列改用 utf8mb4_bin\n\n有货主同时在用 ab-01 和 AB-01，是两种货；默认排序规则不分大小写，导入时被当成重复。", paths: [db/migration/V15__sku_bin.sql]}
- {day: 15, message: "fix: set JVM time zone", paths: [deploy/compose.yml]}
- {day: 15, message: "新增流水冲销", paths: [server/service/LedgerService.java]}
- {day: 16, message: "feat: push shipments through an outbox", paths: [server/job/ErpPushJob.java]}
- {day: 17, message: "数字列右对齐", paths: [web/src/views/StockTable.vue]}
- {day: 17, message: "fix: outbound list paging", paths: [server/mapper/OutboundMapper.xml]}
- {day: 18, message: "盘点冻结库位，改为盲盘", paths: [server/service/StocktakeService.java]}
- {day: 19, message: "放宽预占时限", paths: [server/job/ReleaseJob.java]}
- {day: 19, message: "fix: mask phones in logs", paths: [server/util/MaskUtil.java]}
- {day: 20, message: "chore: remove unused imports", paths: [server/service/StockService.java]}
- {day: 20, message: "Switch the router to hash mode\n\nProduction sits behind the customer's portal gateway, which allows no rewrite rules, so refreshing a deep link returned 404.", paths: [web/src/router/index.ts]}
- {day: 21, message: "放开导入接口的上传大小", paths: [deploy/nginx.conf]}
- {day: 21, message: "chore: release 0.9.2", paths: [pom.xml]}
- {day: 22, message: "导出改为后台任务", paths: [server/service/ExportService.java]}
- {day: 23, message: "feat: show version in footer", paths: [web/src/layout/Footer.vue]}
- {day: 23, message: "定时任务加 ShedLock\n\n生产是两个实例，同一个任务各跑一遍，日结快照写了双份。", paths: [server/job/SnapshotJob.java]}
- {day: 24, message: "fix: back off ERP retries", paths: [server/job/ErpPushJob.java]}
- {day: 25, message: "库位标签改用二维码", paths: [templates/location.zpl]}
- {day: 26, message: "调整菜单顺序", paths: [web/src/router/menu.ts]}
- {day: 26, message: "Pin element-plus to 2.4.4\n\nNewer versions lose input focus in editable table cells, which breaks keyboard entry of order lines.", paths: [web/package.json]}
- {day: 27, message: "临期改按比例判断", paths: [server/service/ExpiryPolicy.java]}
- {day: 28, message: "fix: vue-tsc errors", paths: [web/src/env.d.ts]}
- {day: 28, message: "调拨单主流程", paths: [server/service/TransferService.java]}
- {day: 29, message: "单号增加复制按钮", paths: [web/src/components/CopyText.vue]}
- {day: 29, message: "refactor: split InboundService.create", paths: [server/service/InboundService.java]}
- {day: 30, message: "wip: 波次生成", paths: [server/service/WaveService.java]}
facts:
- {day: 4, type: rules, entry: "业务查询必须带 owner_id 条件：一个仓里有多家货主，互相不能看到对方的数据。", cues: "租户; 数据隔离; tenant"}
- {day: 8, type: rules, entry: "仓库电脑不通外网，前端的脚本、字体、图标一律打进包里，不用 CDN。", cues: "内网; 离线; external script"}
- {day: 9, type: lessons, entry: "MyBatis 的 if 判断里，数字字段不要和空字符串比较：OGNL 把 0 当成空串，status=0 的条件会被悄悄丢掉。", cues: "筛选失效; 动态 SQL; filter ignored"}
- {day: 13, type: lessons, entry: "同类内部调用不经过代理，@Transactional 不生效；上架曾因此只写了一半。改用 TransactionTemplate。", cues: "没回滚; self-invocation"}
- {day: 18, type: lessons, entry: "改了后端 DTO 后跑 pnpm -C web gen:api 重新生成前端类型，需要后端已在本地启动。"}
- {day: 22, type: rules, entry: "进价和成本只对 FINANCE 角色可见，必须由后端去掉字段，不能只在页面上隐藏。", cues: "采购价; 金额; cost price"}
notes:
- path: digest/wiki/reconcile.md
  content: |
    # 库存对账
    结存应等于流水合计。怀疑不一致时执行 `./scripts/reconcile.sh --warehouse WH01 --dry-run`，只列差异，不写库。
    全仓约六分钟，避开下午的发货高峰。有差异先查来源单据，再走盘盈盘亏单。
- path: digest/wiki/erp.md
  content: |
    # ERP 对接
    - 对方业务失败也返回 HTTP 200，要看响应里的 `IsSuccess`。
    - 对方按箱计量，我们按件；回传前除以 `pack_size`。
    - 错误码 `E4017` 表示会计期间已关闭，重试没用，要请财务反结账。
