package app;

import jakarta.servlet.http.HttpSession;
import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

/** Casts its attributes as applications do, and so fails if an origin has changed a type. */
@RestController
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
class Basket {
  record Item(String sku, int count) implements Serializable {}

  @PostMapping("/session/basket")
  void fill(HttpSession session) {
    session.setAttribute("customerId", 7L);
    session.setAttribute("items", new ArrayList<>(List.of(new Item("tea", 2))));
    session.setAttribute("orderIds", new ArrayList<>(List.of(1L)));
    session.setAttribute("prices", new HashMap<>(Map.of("tea", new BigDecimal("4.50"))));
    var parcel =
        Map.of(
            "boxes", (byte) 1, "grams", (short) 1, "litres", 0.5f, "metres", 0.5,
            "barcode", BigInteger.ONE);
    session.setAttribute("parcel", new HashMap<>(parcel));
  }

  @GetMapping("/session/customer")
  long customer(HttpSession session) {
    return (Long) session.getAttribute("customerId");
  }

  @GetMapping("/session/basket")
  @SuppressWarnings("unchecked")
  Map<String, Object> read(HttpSession session) {
    var items = (List<Item>) session.getAttribute("items");
    var orderIds = (List<Long>) session.getAttribute("orderIds");
    var prices = (Map<String, BigDecimal>) session.getAttribute("prices");
    var parcel = (Map<String, Object>) session.getAttribute("parcel");
    return Map.of(
        "count", items.stream().mapToInt(Item::count).sum(),
        "orderIds", orderIds.stream().map(Long::toHexString).toList(),
        "total", prices.values().stream().reduce(BigDecimal.ZERO, BigDecimal::add).toString(),
        "parcel",
            List.of(
                Byte.toString((Byte) parcel.get("boxes")),
                Short.toString((Short) parcel.get("grams")),
                Float.toString((Float) parcel.get("litres")),
                Double.toString((Double) parcel.get("metres")),
                ((BigInteger) parcel.get("barcode")).toString(10)));
  }
}
