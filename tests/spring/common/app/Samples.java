package app;

import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.Timestamp;
import java.time.DayOfWeek;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.MonthDay;
import java.time.OffsetDateTime;
import java.time.OffsetTime;
import java.time.Period;
import java.time.Year;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.Comparator;
import java.util.Currency;
import java.util.Date;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Hashtable;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Properties;
import java.util.Set;
import java.util.Stack;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;
import java.util.Vector;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import javax.crypto.spec.SecretKeySpec;
import javax.management.AttributeList;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.data.redis.serializer.SerializationException;
import org.springframework.stereotype.Component;

/** Attributes of the Java types that applications keep in sessions. */
@Component
class Samples {
  private static final List<String> AB = List.of("a", "b");
  private static final Map<String, String> KV = Map.of("k", "v");

  record Line(String sku, int count, BigDecimal price) implements Serializable {}

  static class Entity implements Serializable {
    private static final long serialVersionUID = 1;
    public long id = 7;
  }

  static class Cart extends Entity {
    private static final long serialVersionUID = 1;
    public ArrayList<Line> lines = new ArrayList<>();
    public String[] hosts = {"example.com", "b"};
    public DayOfWeek delivery = DayOfWeek.FRIDAY;
    public String coupon;
    public transient String cache = "not stored";
  }

  private final RedisSerializer<Object> serializer;

  Samples(RedisSerializer<Object> serializer) {
    this.serializer = serializer;
  }

  /** The samples that the serializer can write. Jackson refuses a cycle, for one. */
  Map<String, Object> storable() {
    var all = new TreeMap<String, Object>();
    scalars(all);
    times(all);
    collections(all);
    maps(all);
    objects(all);
    withoutJsonForm(all);
    all.values().removeIf(this::isRefused);
    return all;
  }

  private boolean isRefused(Object value) {
    try {
      serializer.serialize(value);
      return false;
    } catch (SerializationException refusal) {
      return true;
    }
  }

  private static void scalars(Map<String, Object> all) {
    all.put("string", "Zoë \"日本\" 😀 /\\\0\b\t\n\f\r\037\177");
    all.put("boxed", new ArrayList<>(List.of(true, (byte) -1, (short) 2, 3, 4L, 0.1f, 1.5, 'x')));
    all.put("long", Long.MIN_VALUE);
    all.put("smallLong", 7L);
    all.put("short", (short) 7);
    all.put("byte", (byte) 7);
    all.put("float", 0.1f);
    all.put("double", 1.5);
    all.put("longs", listOf(1L, 2L));
    all.put("jdkEnum", RoundingMode.HALF_UP);
    all.put("enum", DayOfWeek.MONDAY);
    all.put("uuid", UUID.fromString("0b9f6c1e-7d52-4a38-9c41-5e2f8a6d3b70"));
    all.put("decimal", new BigDecimal("-19.90"));
    all.put("decimalSmall", new BigDecimal("0.005"));
    all.put("decimalRound", new BigDecimal("12E+3"));
    all.put("decimalLong", new BigDecimal("12345678901234567890.123456789"));
    all.put("bigInteger", BigInteger.TWO.pow(70));
    all.put("locale", Locale.CANADA_FRENCH);
    all.put("currency", Currency.getInstance("EUR"));
    all.put("uri", URI.create("https://example.com/a?b"));
    all.put("atomics", new ArrayList<>(List.of(new AtomicLong(5), new AtomicBoolean(true))));
  }

  private static void times(Map<String, Object> all) {
    all.put("date", new Date(1_700_000_000_123L));
    all.put("timestamp", new Timestamp(1_700_000_000_123L));
    all.put("instant", Instant.parse("2024-02-29T23:59:59.120Z"));
    all.put("instantEarly", Instant.parse("-0001-12-31T00:00:00.000000001Z"));
    all.put("instantLast", Instant.MAX);
    all.put("localDate", LocalDate.parse("2024-02-29"));
    all.put("localTime", LocalTime.parse("00:00"));
    all.put("localDateTime", LocalDateTime.parse("2024-02-29T10:15:30.000123"));
    all.put("offsetTime", OffsetTime.parse("10:15-03:30"));
    all.put("offsetDateTime", OffsetDateTime.parse("2024-02-29T10:15:30+00:19:32"));
    all.put("zonedDateTime", ZonedDateTime.parse("2024-02-29T10:00+01:00[Europe/Paris]"));
    all.put("zonedUtc", ZonedDateTime.parse("2024-02-29T10:00Z"));
    all.put("zone", ZoneId.of("Asia/Tokyo"));
    all.put("duration", Duration.ofMillis(-1500));
    all.put("period", Period.of(1, 2, 3));
    all.put("year", Year.of(2024));
    all.put("yearMonth", YearMonth.of(2024, 2));
    all.put("monthDay", MonthDay.of(2, 29));
  }

  private static void collections(Map<String, Object> all) {
    var stack = new Stack<String>();
    stack.addAll(AB);
    var reversed = new TreeSet<String>(Comparator.reverseOrder());
    reversed.addAll(AB);
    Set<String> keys = ConcurrentHashMap.newKeySet();
    keys.addAll(AB);
    Set<String> fromMap = Collections.newSetFromMap(new TreeMap<>());
    fromMap.addAll(AB);
    List<Object> ofAb =
        List.of(
            AB,
            Arrays.asList("a", "b"),
            new String[] {"a", "b"},
            new ArrayList<>(AB),
            new LinkedList<>(AB),
            new ArrayDeque<>(AB),
            new Vector<>(AB),
            new PriorityQueue<>(AB),
            new HashSet<>(AB),
            new LinkedHashSet<>(AB),
            new TreeSet<>(AB),
            new CopyOnWriteArrayList<>(AB),
            new CopyOnWriteArraySet<>(AB),
            new ConcurrentLinkedQueue<>(AB),
            new ConcurrentSkipListSet<>(AB),
            Collections.unmodifiableList(Collections.synchronizedList(new ArrayList<>(AB))),
            Collections.unmodifiableSortedSet(new TreeSet<>(AB)),
            Collections.checkedList(new ArrayList<>(AB), String.class),
            stack,
            keys,
            fromMap);
    ofAb.forEach(sample -> all.put("ab " + sample.getClass().getName(), sample));
    all.put("reversed", reversed);
    all.put("enumSet", EnumSet.of(DayOfWeek.MONDAY));
    all.put("empties", listOf(List.of(), Collections.emptySet(), Collections.emptyMap()));
    all.put("singles", listOf(Set.of(1), Collections.singleton(2), Collections.singletonList(3)));
    all.put("arrays", listOf(new int[][] {{1}, {}}, new double[] {0.5}, new boolean[] {true}));
    all.put("bytes", new byte[] {1, 2, -3});
    all.put("likeHint", listOf("java.net.URL", "http://example.com/"));
  }

  private static void maps(Map<String, Object> all) {
    var properties = new Properties();
    properties.putAll(KV);
    List<Object> ofKv =
        List.of(
            KV,
            new HashMap<>(KV),
            new LinkedHashMap<>(KV),
            new TreeMap<>(KV),
            new Hashtable<>(KV),
            new IdentityHashMap<>(KV),
            new ConcurrentHashMap<>(KV),
            new ConcurrentSkipListMap<>(KV),
            Collections.singletonMap("k", "v"),
            Collections.unmodifiableMap(Collections.synchronizedMap(new HashMap<>(KV))),
            properties);
    ofKv.forEach(sample -> all.put("kv " + sample.getClass().getName(), sample));
    all.put("enumMap", new EnumMap<>(Map.of(DayOfWeek.MONDAY, 1)));
    all.put("numberKeys", new TreeMap<>(Map.of(1, "a", 2, "b")));
    all.put("form", new HashMap<>(Map.of("password", "typed by the user")));
  }

  private static void objects(Map<String, Object> all) {
    var cart = new Cart();
    var line = new Line("tea", 2, new BigDecimal("4.5"));
    cart.lines.addAll(List.of(line, line));
    all.put("cart", cart);
    all.put("secretUser", listOf(Logins.account("alice")));
    all.put("secretMember", listOf(Logins.account("carol@example.com")));
    all.put("secretLogin", new HashMap<>(Map.of("login", Logins.token("named"))));
    all.put("secretToken", listOf(Logins.token("oidc").getPrincipal()));
  }

  private static void withoutJsonForm(Map<String, Object> all) {
    var cycle = new ArrayList<Object>();
    cycle.add(new HashMap<>(Map.of("parent", cycle)));
    all.put("cycle", cycle);
    all.put("notFinite", Double.NaN);
    all.put("key", new SecretKeySpec("s3cret-key".getBytes(StandardCharsets.UTF_8), "AES"));
    all.put("keyInside", listOf(all.get("key")));
    all.put("jmxList", new AttributeList());
    all.put("builder", new StringBuilder("text"));
    all.put("bitSet", BitSet.valueOf(new long[] {5}));
  }

  private static List<Object> listOf(Object... elements) {
    return new ArrayList<>(Arrays.asList(elements));
  }
}
