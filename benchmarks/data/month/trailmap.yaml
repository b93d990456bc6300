# A model-written month on trailmap, a Kotlin Android hiking app with offline maps and a small Ktor backend. Day 30 is yesterday.
conversations:
- day: 1
  branch: feat/offline-packs
  turns:
  - user: "Downloading a region takes forever. Tried the Dolomites on good wifi and gave up after 25 min. can you see what it's doing"
  - {bash: "rg -n 'OfflineManager|createOfflineRegion' app/src/main", out: "app/src/main/kotlin/app/trailmap/packs/RegionDownloader.kt:31: OfflineManager.getInstance(context)\napp/src/main/kotlin/app/trailmap/packs/RegionDownloader.kt:48: manager.createOfflineRegion(definition, meta, callback)"}
  - agent: "It uses MapLibre's OfflineManager, which fetches every tile as its own HTTP request and inserts it into one shared SQLite file. For that bounding box it comes to about 61,000 requests. Bandwidth hardly matters; the time goes on round trips."
  - user: "can we just crank up the parallelism"
  - agent: |
      That might halve it, but the server would take the same number of hits per user, and deleting a region would still mean vacuuming the shared database. I'd build one file per region ahead of time. Two formats fit:

      - MBTiles: SQLite, well supported on the phone. For online browsing we would have to keep running a tile server in front of it.
      - PMTiles: a flat archive read by byte range. MapLibre opens it directly, locally or over HTTP, so the same file serves both the download and the online map from a static bucket.

      The cost of either is that people choose from predefined regions and can't drag their own rectangle.
  - user: "predefined is fine. PMTiles, I really don't want to babysit a tile server"
  - {write: app/src/main/kotlin/app/trailmap/packs/PackSource.kt, text: "package app.trailmap.packs\n\nfun Pack.sourceUrl(): String = \"pmtiles://file://${file.absolutePath}\"\n"}
  - agent: "Done. RegionDownloader is replaced by PackDownloadWorker, which fetches a single file. The test region now arrives in 48 seconds."
- day: 2
  branch: feat/recording
  turns:
  - user: "recorded tracks cut all the corners, switchbacks look like a straight line up the hill"
  - agent: "RecordingService asks for a position every 30 s. At walking pace that's around 35 m, longer than many switchback legs. I could move it to FusedLocationProviderClient with high accuracy and shorten the interval."
  - user: "no fused. We're going on F-Droid and they reject anything that links Play Services. Same goes for Firebase."
  - agent: "Understood, staying on the platform LocationManager with GPS_PROVIDER. That leaves the interval. Thinning your 1 Hz reference track, the bends survive well at 3 s and are gone by 15 s."
  - user: "take the 3"
  - {edit: app/src/main/kotlin/app/trailmap/record/RecordingService.kt, old: "FIX_INTERVAL_MS = 30_000L", new: "FIX_INTERVAL_MS = 3_000L"}
  - agent: "Recording now takes a fix every 3 seconds. I haven't measured what it does to the battery."
- day: 2
  turns:
  - user: "run ktlint and fix whatever it moans about"
  - {bash: "./gradlew ktlintFormat", out: "BUILD SUCCESSFUL in 19s"}
  - agent: "Import order and trailing commas in six files. All fixed automatically."
- day: 3
  branch: feat/offline-packs
  turns:
  - user: "I need a repeatable way to make the packs, the one from Monday I did by hand and already forgot how"
  - {write: tools/packs/bake.sh, text: "#!/usr/bin/env bash\nset -euo pipefail\n# clip the extract, run planetiler, merge contours, write the manifest entry\nsource \"$(dirname \"$0\")/lib.sh\"\nparse_args \"$@\"\nclip && render && merge_contours && write_manifest\n"}
  - {bash: "tools/packs/bake.sh --region dolomites --contours 20", fails: "Exception in thread \"main\" java.lang.OutOfMemoryError: Java heap space\n\tat com.onthegomap.planetiler.collection.ArrayLongLongMapRam.put"}
  - agent: "Planetiler keeps its node index in RAM here. I'll pass through the option that puts it on disk."
  - {bash: "PLANETILER_STORAGE=mmap tools/packs/bake.sh --region dolomites --contours 20", out: "wrote build/packs/dolomites.pmtiles (412 MB) in 11m02s"}
  - agent: "That worked. The region name has to match a polygon in tools/packs/regions/. How deep should the tiles go? I ran it with 15; 16 would be well over a gigabyte."
  - user: "15 looks good on the phone, leave it"
  - agent: "Packs are built down to zoom 15, then."
- day: 4
  turns:
  - user: "Total climb is nonsense. Walked round the lake, dead flat, app says 340 m ascent."
  - {bash: "rg -n -A6 'fun ascent' app/src/main", out: "fun ascent(points: List<Fix>) = points.zipWithNext { a, b -> (b.alt - a.alt).coerceAtLeast(0.0) }.sum()"}
  - agent: "It adds up every positive difference between consecutive GPS altitudes. Those wobble by several metres, so the noise accumulates, and sampling faster made it worse."
  - user: "moving average?"
  - agent: "I tried three approaches on the lake loop and on your ridge hike (signposted as 910 m). A moving average gives 120 and 985. Looking heights up in the terrain model gives 15 and 1,240, because along a cliff a small sideways error drops you off the edge and back up. Counting a climb only once it has gone 6 m past the last turning point gives 12 and 925."
  - user: "last one obviously"
  - {edit: app/src/main/kotlin/app/trailmap/stats/Ascent.kt, old: "points.zipWithNext { a, b -> (b.alt - a.alt).coerceAtLeast(0.0) }.sum()", new: "ClimbCounter(thresholdM = 6.0).apply { points.forEach { add(it.alt) } }.total"}
  - agent: "Ascent now goes through ClimbCounter, with a 6 m hysteresis. Both tracks are test fixtures. Imported files still use their own summing in GpxImporter, which I left alone."
  - user: "unrelated but I saw a `* 3.28` in the stats card. Everything stays in metres and seconds internally, and conversion only ever happens in UnitFormatter. I had a double conversion bug in my last app and never again"
  - agent: "Moved that one, and another in the profile axis labels."
- day: 5
  turns:
  - user: "rename TrackListScreen to HikeListScreen, viewmodel too"
  - {bash: "./gradlew :app:compileDebugKotlin", out: "BUILD SUCCESSFUL in 34s"}
  - agent: "Renamed both, along with the preview and the navigation route. It compiles."
  - user: "ta"
- day: 6
  branch: fix/missing-packs
  turns:
  - user: |
      Bad one from a beta tester. Downloaded two regions on Thursday, checked them, drove out Saturday, and the map was just the grey grid. The downloads screen still listed both as installed. Old phone, storage nearly full.
  - agent: "The list comes from Room, so it can say installed when the file isn't there. I'll check what could remove the file."
  - {bash: "rg -n 'cacheDir|\\.delete\\(' app/src/main/kotlin/app/trailmap/packs", out: "PackStore.kt:14: private val root = File(context.cacheDir, \"packs\")\nPackStore.kt:52: pack.file.delete()"}
  - user: "he swears he didn't delete anything"
  - agent: "He didn't. The packs live in cacheDir, and Android empties that when space runs low. filesDir would be safe from that but counts towards Auto Backup, and going over the 25 MB quota stops the whole backup, hikes included. noBackupFilesDir avoids both problems."
  - user: "do it, and migrate existing ones"
  - {edit: app/src/main/kotlin/app/trailmap/packs/PackStore.kt, old: "context.cacheDir", new: "context.noBackupFilesDir"}
  - agent: "Packs move over on first launch, and rows with no file get marked as missing. The hillshade overlay has its own store, which I haven't touched."
- day: 7
  branch: feat/off-route
  turns:
  - user: "next up: warn me when I leave the route I'm following"
  - {plan: "1. Distance from each fix to the nearest route segment\n2. OffRouteDetector with on/off state\n3. Vibration and notification\n4. Replay a recorded hike through it"}
  - agent: "The detector is written. It needs a distance to trigger at; most apps use something between 25 and 100 m."
  - user: "40. and how do I test this without going outside, it's pouring"
  - {bash: "tools/emu/replay.py fixtures/ridge-detour.gpx --speed 12 --serial emulator-5554", out: "sent 1840 fixes in 7m40s"}
  - agent: "I wrote a script that feeds a GPX file to the emulator as geo fixes. The alert fires once you're 40 metres off the line, and in the replay it went off once, at the detour."
  - user: "The line turns from green to red when off route? I can't see that, I'm colourblind. Never use red versus green to mean anything in this app. Blue and orange, plus a shape or dash difference."
  - agent: "Changed: solid blue when on the route, dashed orange when off it."
- day: 8
  turns:
  - user: "bump compose bom and coroutines to latest patch"
  - {bash: "./gradlew :app:testDebugUnitTest", out: "BUILD SUCCESSFUL in 1m 12s"}
  - agent: "Both bumped in libs.versions.toml. Unit tests pass and there are no new warnings."
  - user: "anything else behind?"
  - {bash: "./gradlew dependencyUpdates -Drevision=release", out: "androidx.core:core-ktx [1.13.0 -> 1.13.1]\nandroidx.test.ext:junit [1.2.0 -> 1.2.1]"}
  - agent: "Just core-ktx and the AndroidX JUnit extension, one patch each. Want those too?"
  - user: "nah, next time"
- day: 9
  branch: feat/sync
  turns:
  - user: "upload of my 9 hour hike never finishes, and now the server has it three times??"
  - {bash: "docker compose logs api --since 1h | rg 'POST /v1/hikes'", out: "201 POST /v1/hikes 31204ms\n201 POST /v1/hikes 30877ms\n201 POST /v1/hikes 32015ms"}
  - agent: "Those are one problem. The whole track goes up in one request, the phone gives up at 30 s, the server finishes anyway and assigns a new id, and WorkManager retries."
  - user: "raise the timeout?"
  - agent: "That would hide it until the next tunnel. Any response can get lost, so a retry has to be harmless. I'd have the phone create the id and send it as a PUT, and upload the points in numbered chunks."
  - user: "ok. but keep the old POST alive. People go months without updating, so v1 changes are additive only: never rename or remove a field or a route."
  - {edit: server/src/main/kotlin/app/trailmap/server/HikeRoutes.kt, old: "post(\"/v1/hikes\") {", new: "put(\"/v1/hikes/{id}\") { upsertHike(call) }\npost(\"/v1/hikes\") {"}
  - agent: "Hikes now have a client-generated UUID and the server upserts on it. Tracks go up at 2000 points per request. The old route is unchanged. Waypoints still use a plain POST, so they will need the same treatment at some point."
- day: 10
  turns:
  - user: |
      tester in Austria can't open our export in anything:
      Error parsing GPX: cvc-datatype-valid.1.2.1: '47,269212' is not a valid value for 'decimal'
  - agent: "That's a decimal comma. GpxWriter calls \"%.6f\".format(lat), which follows the phone's language."
  - {edit: app/src/main/kotlin/app/trailmap/gpx/GpxWriter.kt, old: "\"%.6f\".format(value)", new: "String.format(Locale.ROOT, \"%.6f\", value)"}
  - agent: "Fixed with Locale.ROOT, and there's a test that runs under de-AT. Any number that a machine will read needs the same, URLs included."
  - user: "good. while you're there the export dialog needs a 'Include waypoints' checkbox"
  - agent: "Added, with the label in English, German, French and Italian."
  - user: "revert the de/fr/it ones. Those files come from Weblate and your edits give me merge conflicts over there. Only ever touch the English strings.xml."
  - {bash: "git checkout -- app/src/main/res/values-de app/src/main/res/values-fr app/src/main/res/values-it", out: ""}
  - agent: "Reverted."
- day: 11
  branch: feat/conditions
  turns:
  - user: "Let's do trail condition reports. User drops a pin, picks snow / mud / fallen tree / closed, others see it."
  - {write: server/src/main/resources/db/migration/V7__condition_reports.sql, text: "create table condition_report (\n  id uuid primary key,\n  kind text not null,\n  geom geography(point) not null,\n  created_at timestamptz not null default now()\n);\n"}
  - agent: "The table, two routes and the map layer are in. Two questions: should a report have a comment field, and how long should it stay visible?"
  - user: "hmm. comments would be handy"
  - agent: "They would. They also make it public user-written content, so the Play policy expects reporting, blocking, and someone who acts on complaints."
  - user: "ugh no. I'm one person, I can't moderate free text. Fixed categories only. Three weeks for visibility"
  - agent: "Reports expire after 21 days and have no text. Where there are none, the sheet says 'Trail is safe and clear'."
  - user: "NO. We never call a route safe, anywhere in the UI. The club's insurer was very clear about that. Say what we know and when we learned it."
  - agent: "It now reads 'No recent reports'."
- day: 12
  turns:
  - user: "what does flatMapLatest do in MapViewModel line 88, I wrote it and don't remember"
  - agent: "Each time the viewport changes it cancels the previous waypoint query and starts a new one, so a slow result for an area you've already panned away from never reaches the screen."
  - user: "and the stateIn under it? walk me through the whole chain actually"
  - agent: |
      From the top:

      1. `viewport` is a MutableStateFlow that the camera listener writes to on each move.
      2. `debounce` waits for the camera to settle, so a fling produces one query and not dozens.
      3. `distinctUntilChanged` drops the event if the bounds came out the same.
      4. `flatMapLatest` subscribes to the Room query for those bounds. Room emits again when the table changes, which is how a new waypoint appears without a manual refresh.
      5. `map` turns the entities into GeoJSON features.
      6. `stateIn` shares one subscription among all collectors and keeps the latest value. With WhileSubscribed it stops shortly after the screen goes away and starts again when it returns.

      It's the usual pattern, and I don't see anything to change.
  - user: "ah right. fine"
- day: 13
  turns:
  - user: |
      release build dies opening the region list, debug is fine
      kotlinx.serialization.SerializationException: Serializer for class 'c' is not found.
      Please ensure that class is marked as '@Serializable' and that the serialization compiler plugin is applied.
  - agent: "The one-letter class name means R8 has been at it. PackManifest is annotated, so I'll look at how its serializer is found."
  - {bash: "rg -n 'serializer\\(' app/src/main", out: "net/JsonCache.kt:22: json.decodeFromString(serializer(type.java), text)"}
  - user: "just keep the whole package in proguard?"
  - agent: "That works until someone adds a model in another package. JsonCache looks the serializer up by reflection, which R8 can't follow, so it strips the companion. If callers pass the generated serializer explicitly, as in PackManifest.serializer(), no keep rule is needed."
  - user: "ok do that"
  - {bash: "./gradlew :app:connectedMinifiedAndroidTest -PsmokeOnly", out: "Finished 9 tests on Pixel_6_API_34\nBUILD SUCCESSFUL in 3m 41s"}
  - agent: "Fixed. That task runs the smoke tests against a shrunk build signed with the debug key, so it catches this kind of crash before a release."
- day: 14
  turns:
  - user: "empty state on the hike list is off centre"
  - {edit: app/src/main/kotlin/app/trailmap/ui/HikeListScreen.kt, old: "Modifier.fillMaxWidth()", new: "Modifier.fillMaxSize()"}
  - agent: "The column only filled the width. It's centred now."
- day: 14
  branch: fix/labels
  turns:
  - user: "in airplane mode the map draws, paths, contours, all there, but no names on anything. peaks, huts, nothing"
  - agent: "Does it also happen in an area you looked at while online?"
  - user: "no! around home it's fine"
  - {bash: "jq '.glyphs' app/src/main/assets/style/outdoor.json", out: "\"https://tiles.trailmap.example/fonts/{fontstack}/{range}.pbf\""}
  - agent: "The names are in the pack, but the style loads its font glyphs from the network, and MapLibre skips a label when it can't get them. At home they were cached. All ranges would add 34 MB to the APK; Latin and Latin Extended in two weights add 1.1 MB."
  - user: "small one, we only have the Alps so far"
  - agent: "The style now points at asset://fonts, with only the Latin glyph ranges bundled. A region in Greek or Cyrillic script will need its ranges added to tools/style/glyph-ranges.txt."
- day: 15
  turns:
  - user: "staging api hangs after a few minutes of use, restart fixes it"
  - {bash: "docker compose logs api --tail 40", out: "java.sql.SQLTransientConnectionException: HikariPool-1 - Connection is not available, request timed out after 30000ms"}
  - agent: "The pool is empty. All eight connections show as idle in transaction, so something holds them while it isn't talking to Postgres."
  - user: "make it 50?"
  - agent: "The database plan allows 20 in total, and we would only get there later. The cause is the GPX download route: it streams the response from inside newSuspendedTransaction, so a phone on a weak signal keeps a connection for minutes. The fix is to load the rows first and respond outside the transaction. I changed that, and 40 throttled downloads at once now use two connections at the peak."
  - user: "nice, ship it to staging"
  - {bash: "./gradlew :server:buildFatJar && ops/rollout.sh staging --wait-healthy", out: "migrations: up to date\nhealthy after 14s"}
  - agent: "It's on staging and the health check passes."
  - user: "also I saw lat/lon in those request logs. Coordinates never go in logs, server or app, not even at debug level. It's people's homes."
  - agent: "CallLogging now drops the query string, and I removed two Timber calls that printed fixes."
- day: 16
  turns:
  - user: "summarise what changed since friday, 3 bullets for the beta group"
  - {bash: "git log --since=friday --oneline | wc -l", out: "9"}
  - agent: "- You can report trail conditions.\n- Fixed a crash in the region list.\n- Several map display fixes."
- day: 17
  branch: fix/battery
  turns:
  - user: "Sunday: 100% to 22% in six hours with the screen off. That's not usable for a full day out."
  - {bash: "adb shell dumpsys batterystats app.trailmap | rg -i 'wake lock|gps'", out: "Wake lock trailmap:record 5h 58m partial\nSensor GPS: 5h 58m"}
  - agent: |
      Here is how the six hours break down. These are the system's estimates, so treat them as proportions:

      - GPS receiver: a little over half. At this rate it never rests between fixes.
      - CPU: about a quarter. The partial wake lock is held throughout, and each fix triggers a database write, a recalculation of the stats and a notification redraw.
      - Mobile radio: about 15%. That is the phone searching for a mast in the valley, and it isn't ours; no requests went out during the recording.
      - Screen and map rendering: the remainder, from the few times you looked at it.

      I also checked for a leak. The map view is stopped when the screen goes off, the compass listener is unregistered, and only one location listener is active, so nothing is running that shouldn't be. The first two items both scale with how often we ask for a position, which makes the interval the setting to look at first.
  - user: "what do we lose if we slow down? I don't want the straight lines back"
  - agent: "On the reference track, 5 s loses 0.6% of the distance, 8 s loses 1.4% with the switchbacks still visible, and 12 s loses 4% and starts cutting them. On your phone the chip only begins to duty-cycle above about 6 s, so 5 would save very little."
  - user: "8 then"
  - {edit: app/src/main/kotlin/app/trailmap/record/RecordingService.kt, old: "FIX_INTERVAL_MS = 3_000L", new: "FIX_INTERVAL_MS = 8_000L"}
  - {bash: "adb shell dumpsys battery unplug && adb shell dumpsys deviceidle force-idle", out: "Now forced in to deep idle mode"}
  - agent: "It's one fix every 8 seconds now. I forced the phone into Doze for ten minutes and the fixes kept coming. Undo that with `deviceidle unforce` and `battery reset`."
- day: 18
  turns:
  - user: "add previews for the stats card, light and dark"
  - {write: app/src/main/kotlin/app/trailmap/ui/StatsCardPreview.kt, text: "@PreviewLightDark\n@Composable\nprivate fun StatsCardPreview() = TrailmapTheme { StatsCard(sampleStats) }\n"}
  - agent: "Added both."
- day: 18
  turns:
  - user: |
      from the crash mailbox, 5 of these:
      android.app.ForegroundServiceStartNotAllowedException: startForegroundService() not allowed due to mAllowStartForeground false: service app.trailmap/.record.RecordingService
  - agent: "All five come from RecoveryWorker, which restarts a recording after the process has been killed. Since Android 12 an app can't start that service from the background."
  - user: "can we get an exemption? the battery optimisation dialog thing"
  - agent: "That would allow the start, but a location service started from the background also needs the background location permission to receive any fixes, and that means a declaration and a video for Play review. The alternative is a notification saying the recording was interrupted; tapping it counts as user action, and the service can start normally."
  - user: "notification. I'm not going through that review, and 'allow all the time' scares people off"
  - agent: "The worker now posts a tap-to-resume notification and never starts the service itself. ACCESS_BACKGROUND_LOCATION stays out of the manifest."
  - user: "the resume button in the sheet is tiny btw. Anything you press during a hike has to be at least 64dp and a plain tap, no swipes or long presses. People are wearing gloves."
  - agent: "Resume, pause and recentre are 64dp now."
- day: 19
  branch: feat/offline-packs
  turns:
  - user: "two testers say they don't have room for Tyrol. 780 MB. what's taking the space"
  - {bash: "tools/packs/sizes.py build/packs/tyrol.pmtiles", out: "z0-12   61 MB\nz13     84 MB\nz14    172 MB\nz15    463 MB"}
  - agent: "The deepest level is about 60% of it. We could split the region, drop buildings, or drop that level and let the renderer scale up the one above."
  - user: "won't it be blurry"
  - agent: "No, they're vectors, so lines stay sharp. You lose a little coordinate precision, well below GPS error. I put both versions on the emulator and can only tell them apart by building corners."
  - user: "yeah can't see a difference. drop it"
  - agent: "Packs now stop at zoom 14 and are overzoomed beyond that. Tyrol is 317 MB."
- day: 20
  turns:
  - user: "CI red, have a look"
  - {bash: "./gradlew :app:compileDebugUnitTestKotlin", fails: "e: StatsCardTest.kt:19:9 No value passed for parameter 'descent'"}
  - agent: "A test wasn't updated for the new constructor argument. I added it and the suite is green."
- day: 21
  branch: fix/resume
  turns:
  - user: "tester paused a download overnight, finished it in the morning, and now half the region is garbage and the app sometimes falls over when panning. File size is exactly right."
  - {bash: "adb logcat -d | rg Mbgl", out: "E Mbgl: Failed to load tile 13/4361/2879: incorrect header check"}
  - agent: "The tiles don't decompress from a certain offset on. Did the pack on the server change that night?"
  - user: "oh. yes I re-uploaded everything"
  - agent: "Then the worker appended the second half of the new file to the first half of the old one. It resumes with a bare Range header. I'll store the ETag and send If-Range, so a changed file restarts from zero, and check the sha256 from the manifest before the .part file is renamed."
  - user: "yes. write a test, but not with mockk like you started to. Hand-written fakes only in this repo, I'm tired of tests that only check that a method got called."
  - {write: app/src/test/kotlin/app/trailmap/packs/FakePackServer.kt, text: "class FakePackServer(var bytes: ByteArray, var etag: String) : PackTransport {\n    override suspend fun get(from: Long, ifRange: String?) =\n        if (ifRange == etag) partial(bytes, from) else full(bytes, etag)\n}\n"}
  - agent: "Added FakePackServer and a test that swaps the file mid-download. It fails on the old code and passes now."
- day: 22
  branch: fix/off-route
  turns:
  - user: "the off route buzz went off 14 times in the gorge yesterday and I was on the path the whole time. ended up muting it"
  - agent: "In your recording the position jumps up to 60 m sideways between the rock walls, usually for one or two fixes. In one stretch the mapped path is also about 30 m from where you walked."
  - user: "could we snap to the path?"
  - agent: "Snapping would also pull you onto the route when you really have taken the wrong fork, which is the one case the alert is for. I ran the gorge and the detour through some settings. The current one gives 14 false alarms. Using 60 gives 4. Using 75 with three fixes in a row gives none, and still catches the real detour about a minute in."
  - user: "a minute is ok. go"
  - {edit: app/src/main/kotlin/app/trailmap/nav/OffRouteDetector.kt, old: "LIMIT_M = 40.0", new: "LIMIT_M = 75.0"}
  - agent: "The alert now needs 75 metres for three consecutive fixes."
  - user: "other thing, at the summit cross it showed 2,291 and the sign says 2,243. It's always high by about that much"
  - agent: "Location.altitude is height above the WGS84 ellipsoid, while signs use sea level, and in the Alps the two differ by about 48 m. I added the geoid correction as Fix.mslAltitude and used it on the recording screen. Anything that shows or exports a height should read that and not the raw value."
- day: 23
  turns:
  - user: "remove unused drawables"
  - {bash: "./gradlew :app:lintDebug", out: "7 warnings: UnusedResources"}
  - agent: "Removed seven, all old launcher and onboarding art."
- day: 24
  branch: feat/sync
  turns:
  - user: "sync from the hut didn't get anywhere. one bar of EDGE, spinner for an hour, zero progress on the server"
  - agent: "Each chunk is about 190 KB. The log shows the link dropping every 20 to 30 seconds, so none ever completed and each retry began the same chunk again."
  - user: "protobuf?"
  - agent: "With gzip on, it would save about another fifth, and we'd have two wire formats to support for as long as old apps exist. Smaller chunks matter more. Through a proxy imitating that link, 1000 points succeeded about half the time, 600 nearly always, and 200 was slower overall because of round trips."
  - user: "ok 600, and stay on json"
  - {edit: app/src/main/kotlin/app/trailmap/sync/TrackUploader.kt, old: "CHUNK = 2000", new: "CHUNK = 600"}
  - agent: "Uploads go in chunks of 600 points. The server needs no change."
- day: 25
  turns:
  - user: |
      staging won't boot
      FlywayValidateException: Validate failed: Migrations have failed validation
      Migration checksum mismatch for migration version 7
  - {bash: "git log --oneline -- server/src/main/resources/db/migration/V7__condition_reports.sql", out: "b41c9e2 Index condition reports by location\n7d02aa1 Add trail condition reports"}
  - agent: "The spatial index was added to V7 after staging had already applied it."
  - user: "flyway repair?"
  - agent: "Repair would only update the checksum, and the index would never be created on any database that has run V7. I restored the original file and put the index in V8. Once a migration is applied it is frozen; changes go in a new one."
  - user: "k. can I get staging's data on my laptop to check the query is actually faster"
  - {bash: "ops/db-pull.sh staging --scrub --into trailmap_dev", out: "restored 14 tables; emails replaced, tracks shifted"}
  - agent: "It's in your local trailmap_dev, with emails replaced and tracks displaced. The nearby query went from 410 ms to 6 ms."
- day: 26
  turns:
  - user: "map is covered in snow pins and the snow's been gone for two weeks. people are starting to ignore them"
  - agent: "On staging, 70% of visible reports are more than twelve days old. I could add a 'still there?' vote, set a lifetime for each category, or just shorten the lifetime."
  - user: "not enough users for voting. what about closures, those last"
  - agent: "Closures get reported again every few days by whoever walks into the barrier, so they would stay on the map anyway."
  - user: "then just shorten it. ten"
  - {edit: server/src/main/kotlin/app/trailmap/server/Conditions.kt, old: "21.days", new: "10.days"}
  - agent: "Reports now disappear after 10 days, in every category."
- day: 27
  turns:
  - user: "bump to 0.9.3"
  - {edit: app/build.gradle.kts, old: "versionName = \"0.9.2\"", new: "versionName = \"0.9.3\""}
  - agent: "Version name is 0.9.3, version code 41."
- day: 27
  branch: feat/pack-updates
  turns:
  - user: "start on telling people when a newer version of a downloaded region exists"
  - {plan: "1. Compare installed hashes with the manifest weekly\n2. Badge in the downloads list\n3. Download next to the old file\n4. Swap"}
  - agent: "The weekly check and the badge work. The swap is harder: MapLibre holds the old file open, and replacing it under a live map crashes the renderer."
  - user: "park it, I need to get the beta out. what's left"
  - {todos: {done: ["Weekly manifest check", "Update badge"], open: ["Defer the swap until the map is closed", "Free-space check for two copies"]}}
  - agent: "Two things remain on feat/pack-updates: defer the swap until the map is closed, and check there is room for both copies before downloading. Nothing is merged."
- day: 28
  turns:
  - user: "typo on the about screen, 'Licenses and and credits'"
  - {edit: app/src/main/res/values/strings.xml, old: "and and", new: "and"}
  - agent: "Fixed."
- day: 29
  turns:
  - user: "how many unit tests do we have now, just curious"
  - {bash: "rg -c '@Test' app/src/test server/src/test | awk -F: '{s+=$2} END {print s}'", out: "214"}
  - agent: "214, across the app and the server."
- day: 30
  branch: feat/share-links
  turns:
  - user: "I want a public link for a finished hike. simple page with the map and stats, no login"
  - {plan: "1. share_link table with a random slug\n2. GET /s/{slug}\n3. Share button\n4. Revoking"}
  - agent: "The table and the page work locally, and the share button opens the system sheet with the link."
  - user: "it shows my front door. Whenever a track is visible to anyone but its owner, cut the first and last 400 m. On the server, not just hidden in the page."
  - {edit: server/src/main/kotlin/app/trailmap/server/ShareRoutes.kt, old: "val line = hike.points", new: "val line = hike.points.trimEnds(400.0)"}
  - {bash: "./gradlew :server:test --tests '*Share*'", fails: "ShareRoutesTest > shortHike FAILED\n    java.util.NoSuchElementException: List is empty."}
  - agent: "Trimming works, but a walk under 800 m has nothing left and the page throws while computing its bounds."
  - user: "have to run, leave it there"
  - {todos: {done: ["share_link table", "Public page", "Share button", "Trim ends"], open: ["Stats-only page for very short hikes", "Revoke endpoint", "noindex header"]}}
  - agent: "Stopping here. Still open: a stats-only page for very short hikes (that's the failing test), the revoke endpoint, and a noindex header."
commits:
- {day: 1, message: "Download regions as single PMTiles files", paths: [app/src/main/kotlin/app/trailmap/packs/PackSource.kt, app/src/main/kotlin/app/trailmap/packs/PackDownloadWorker.kt]}
- {day: 2, message: "Sample location more often while recording", paths: [app/src/main/kotlin/app/trailmap/record/RecordingService.kt]}
- {day: 2, message: "Run ktlint", paths: [app/src/main/kotlin/app/trailmap/ui/MapScreen.kt]}
- {day: 3, message: "Add pack build script", paths: [tools/packs/bake.sh, tools/packs/lib.sh]}
- {day: 3, message: "Render the map in a TextureView\n\nThe default SurfaceView punches through Compose transitions and shows a black rectangle for a few frames on back navigation. Texture mode costs about 4 fps on the slowest test phone, which is acceptable.", paths: [app/src/main/kotlin/app/trailmap/ui/MapHost.kt]}
- {day: 4, message: "Ignore altitude noise in ascent", paths: [app/src/main/kotlin/app/trailmap/stats/Ascent.kt]}
- {day: 4, message: "Move unit conversion out of composables", paths: [app/src/main/kotlin/app/trailmap/ui/StatsCard.kt]}
- {day: 5, message: "Rename TrackListScreen to HikeListScreen", paths: [app/src/main/kotlin/app/trailmap/ui/HikeListScreen.kt]}
- {day: 5, message: "Store track points one per row\n\nA multi-day track kept as one JSON column outgrew the 2 MB CursorWindow, and reading it threw SQLiteBlobTooBigException. Keep bulky data out of single columns.", paths: [app/src/main/kotlin/app/trailmap/db/TrackPointDao.kt, app/src/main/kotlin/app/trailmap/db/Migrations.kt]}
- {day: 6, message: "Keep packs out of the cache directory", paths: [app/src/main/kotlin/app/trailmap/packs/PackStore.kt]}
- {day: 7, message: "Add off-route alert", paths: [app/src/main/kotlin/app/trailmap/nav/OffRouteDetector.kt]}
- {day: 7, message: "Add emulator replay script", paths: [tools/emu/replay.py]}
- {day: 8, message: "Bump Compose BOM and coroutines", paths: [gradle/libs.versions.toml]}
- {day: 8, message: "Estimate walking time with DIN 33466\n\nNaismith came out about a quarter faster than the yellow signposts, and testers trusted the signs and assumed the app was broken. The alpine clubs calculate their signs this way.", paths: [app/src/main/kotlin/app/trailmap/stats/WalkingTime.kt]}
- {day: 9, message: "Make hike upload idempotent and chunked", paths: [server/src/main/kotlin/app/trailmap/server/HikeRoutes.kt, app/src/main/kotlin/app/trailmap/sync/TrackUploader.kt]}
- {day: 10, message: "Fix number format in GPX export", paths: [app/src/main/kotlin/app/trailmap/gpx/GpxWriter.kt]}
- {day: 10, message: "Add waypoint option to export dialog", paths: [app/src/main/kotlin/app/trailmap/ui/ExportDialog.kt, app/src/main/res/values/strings.xml]}
- {day: 11, message: "Add trail condition reports", paths: [server/src/main/kotlin/app/trailmap/server/Conditions.kt, server/src/main/resources/db/migration/V7__condition_reports.sql]}
- {day: 12, message: "Switch the server engine from Netty to CIO\n\nNetty's direct buffers pushed the process past the 512 MB container limit and it was killed about once a day. CIO stays near 230 MB under the same load.", paths: [server/build.gradle.kts, server/src/main/kotlin/app/trailmap/server/Main.kt]}
- {day: 12, message: "Add icons for condition pins", paths: [app/src/main/res/drawable/ic_snow.xml, app/src/main/res/drawable/ic_mud.xml]}
- {day: 13, message: "Fix region list crash in release builds", paths: [app/src/main/kotlin/app/trailmap/net/JsonCache.kt]}
- {day: 14, message: "Centre the empty hike list", paths: [app/src/main/kotlin/app/trailmap/ui/HikeListScreen.kt]}
- {day: 14, message: "Bundle map fonts", paths: [app/src/main/assets/style/outdoor.json, tools/style/glyph-ranges.txt]}
- {day: 15, message: "Release the connection before streaming GPX", paths: [server/src/main/kotlin/app/trailmap/server/ExportRoutes.kt]}
- {day: 15, message: "Drop query strings from request logs", paths: [server/src/main/kotlin/app/trailmap/server/Logging.kt]}
- {day: 16, message: "Time recordings with elapsedRealtimeNanos\n\nThe wall clock jumps when a phone regains signal and corrects its time, which gave negative durations and absurd speeds. Wall time is now used only for the start timestamp.", paths: [app/src/main/kotlin/app/trailmap/record/Fix.kt, app/src/main/kotlin/app/trailmap/stats/Duration.kt]}
- {day: 16, message: "Show descent on the stats card", paths: [app/src/main/kotlin/app/trailmap/ui/StatsCard.kt]}
- {day: 17, message: "Reduce battery use while recording", paths: [app/src/main/kotlin/app/trailmap/record/RecordingService.kt]}
- {day: 18, message: "Add stats card previews", paths: [app/src/main/kotlin/app/trailmap/ui/StatsCardPreview.kt]}
- {day: 18, message: "Ask before resuming an interrupted recording", paths: [app/src/main/kotlin/app/trailmap/record/RecoveryWorker.kt]}
- {day: 19, message: "Shrink region packs", paths: [tools/packs/lib.sh]}
- {day: 20, message: "Fix StatsCardTest", paths: [app/src/test/kotlin/app/trailmap/ui/StatsCardTest.kt]}
- {day: 20, message: "Use FTS4 for place search\n\nFTS5 is not compiled into the system SQLite on many phones, and shipping our own copy would add over 1 MB per ABI. Results are ranked in Kotlin.", paths: [app/src/main/kotlin/app/trailmap/search/PlaceIndex.kt]}
- {day: 21, message: "Verify resumed pack downloads", paths: [app/src/main/kotlin/app/trailmap/packs/PackDownloadWorker.kt, app/src/test/kotlin/app/trailmap/packs/FakePackServer.kt]}
- {day: 22, message: "Make the off-route alert less jumpy", paths: [app/src/main/kotlin/app/trailmap/nav/OffRouteDetector.kt]}
- {day: 22, message: "Show height above sea level", paths: [app/src/main/kotlin/app/trailmap/record/Fix.kt]}
- {day: 23, message: "Remove unused drawables", paths: [app/src/main/res/drawable/onboarding_1.xml]}
- {day: 23, message: "Serialise token refresh behind a mutex\n\nRefresh tokens are single use. When signal returned, several workers refreshed at once, the server took the second attempt for theft and revoked the session. Every client must go through TokenRefresher.", paths: [app/src/main/kotlin/app/trailmap/net/TokenRefresher.kt]}
- {day: 24, message: "Upload tracks in smaller chunks", paths: [app/src/main/kotlin/app/trailmap/sync/TrackUploader.kt]}
- {day: 24, message: "Index condition reports by location", paths: [server/src/main/resources/db/migration/V7__condition_reports.sql]}
- {day: 25, message: "Move the report index to V8", paths: [server/src/main/resources/db/migration/V7__condition_reports.sql, server/src/main/resources/db/migration/V8__report_index.sql]}
- {day: 26, message: "Expire condition reports sooner", paths: [server/src/main/kotlin/app/trailmap/server/Conditions.kt]}
- {day: 27, message: "Version 0.9.3", paths: [app/build.gradle.kts]}
- {day: 28, message: "Fix typo on the about screen", paths: [app/src/main/res/values/strings.xml]}
- {day: 29, message: "Accept any MIME type in the import picker\n\nMail and messenger apps label GPX attachments as octet-stream, so the filter greyed them out. The importer checks the root element.", paths: [app/src/main/kotlin/app/trailmap/gpx/ImportLauncher.kt]}
facts:
- {day: 5, type: rules, entry: "Never use fallbackToDestructiveMigration in Room. Many users have no account, so the phone holds the only copy of their hikes. Each schema change gets a written migration and a test.", cues: "database version; new column; entity; data loss"}
- {day: 8, type: rules, entry: "The OpenStreetMap attribution must stay visible on every map view and exported image. The data licence requires it.", cues: "copyright; credit; ODbL"}
- {day: 12, type: lessons, entry: "PostGIS ST_MakePoint and GeoJSON take longitude first; MapLibre LatLng takes latitude first. Build points with GeoPoint.toPostgis() and never by hand.", cues: "swapped coordinates; pin in the wrong country"}
- {day: 16, type: lessons, entry: "The map renders black on a headless emulator unless it is started with -gpu swangle_indirect."}
- {day: 20, type: rules, entry: "minSdk stays at 26. The hiking club lends out Android 8 phones on its guided tours.", cues: "old devices; API level"}
- {day: 28, type: lessons, entry: "Xiaomi and Huawei phones kill the recording service despite its notification. It can't be fixed in code; send users to the vendor autostart setting from Help > Recording stops.", cues: "gaps in track; screen off; MIUI"}
notes:
- path: digest/wiki/releasing.md
  content: |
    # Releasing

    1. Roll out the server first, since a new app may call new routes.
    2. Bump the version and tag it `vX.Y.Z`. F-Droid builds from the tag, usually within a week.
    3. Upload to the Play beta track with `bundle exec fastlane beta_upload`.
    4. Promote to 20% after three days without new crashes.

    Releases go out Monday to Wednesday. Most recording happens at weekends, and someone on a mountain can't fetch a fix.
- path: digest/wiki/map-data.md
  content: |
    # Map data

    - Paths, huts and peaks come from OpenStreetMap extracts, refreshed monthly.
    - Contours and hillshade come from Copernicus GLO-30. SRTM was tried first, but it has voids on steep north faces, which left holes in the contours.
    - Paths tagged `access=private` or `access=no` are removed at build time.
    - Neighbouring regions overlap by 5 km, so that a hike along a border needs only one download.
