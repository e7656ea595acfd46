package shop;

import static org.springframework.web.util.HtmlUtils.htmlEscape;

import jakarta.servlet.http.HttpSession;
import java.security.Principal;
import java.util.ArrayList;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.security.core.Authentication;
import org.springframework.security.web.csrf.CsrfToken;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.servlet.view.RedirectView;

/** A shop with Boot's default form login. It is the same before and after /cart moves out. */
@SpringBootApplication
@RestController
public class Shop {
  /** Runs the shop. */
  public static void main(String[] args) {
    SpringApplication.run(Shop.class, args);
  }

  @GetMapping("/")
  RedirectView home() {
    return new RedirectView("/cart");
  }

  @GetMapping(path = "/cart", produces = "text/html")
  String show(Principal user, HttpSession session, CsrfToken csrf) {
    String token =
        "<input name=\"%s\" type=\"hidden\" value=\"%s\">"
            .formatted(csrf.getParameterName(), csrf.getToken());
    String items = String.join(", ", cart(session));
    return """
        <!doctype html><title>Cart</title>
        <p>Spring shows %s: %s</p>
        <form method="post" action="/cart">%s<input name="item"><button>Add</button></form>
        <form method="post" action="/checkout">%s<button>Check out</button></form>
        """
        .formatted(htmlEscape(user.getName()), htmlEscape(items), token, token);
  }

  @PostMapping("/cart")
  RedirectView add(HttpSession session, @RequestParam String item) {
    List<String> cart = cart(session);
    cart.add(item);
    session.setAttribute("cart", cart);
    return new RedirectView("/cart");
  }

  @PostMapping(path = "/checkout", produces = "text/plain")
  String checkOut(Principal user, HttpSession session) {
    String items = String.join(", ", cart(session));
    session.removeAttribute("cart");
    return "Spring sold " + user.getName() + ": " + items;
  }

  @GetMapping(path = "/roles", produces = "text/plain")
  String roles(Authentication login) {
    return "Spring Security gives " + login.getName() + " the roles " + login.getAuthorities();
  }

  private static List<String> cart(HttpSession session) {
    var cart = new ArrayList<String>();
    if (session.getAttribute("cart") instanceof List<?> items) {
      items.forEach(item -> cart.add((String) item));
    }
    return cart;
  }
}
